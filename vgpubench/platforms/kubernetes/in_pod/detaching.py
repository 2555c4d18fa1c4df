"""Lets a tool outlive the command that started it."""

import os


def detach() -> None:
    """End the command with success, and go on in a session of its own, with no standard streams."""
    if os.fork():
        os._exit(0)
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nothing, stream)
