"""The kinds of work. Each has a folder of its own, and `interface` says what the rest of the package may ask of one."""
