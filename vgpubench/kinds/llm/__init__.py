"""Language models, each served by an engine with the OpenAI streaming API."""
