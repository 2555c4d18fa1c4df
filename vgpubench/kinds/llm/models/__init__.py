"""A language model's files, its prompts, and the memory that it needs."""
