"""Where a tenant's server listens."""

import socket

LOOPBACK = "127.0.0.1"
PORT_ATTEMPTS = 3
"""Another program can take a port between our choosing it and the server binding it."""


def free_port() -> int:
    """A loopback port on which nothing listens now."""
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        port: int = probe.getsockname()[1]
    return port
