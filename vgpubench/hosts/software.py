"""What a platform must install in a scenario's tenants."""


class Software:
    """The software of one scenario's tenants. A kind of work describes it, and a platform installs it."""
