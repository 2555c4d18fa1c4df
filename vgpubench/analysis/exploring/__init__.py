"""What `explore` measures next, and what it recommends in the end. Pure."""
