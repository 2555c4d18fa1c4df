"""The data that models are trained on, packed into cache entries that any tenant can be sent."""
