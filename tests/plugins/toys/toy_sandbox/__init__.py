"""A toy platform: each tenant is one core of this computer."""
