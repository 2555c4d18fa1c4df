"""Orders the scenarios, runs each step behind a barrier, and stores its record. Knows no kind and no platform."""
