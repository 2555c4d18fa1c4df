"""The `vgpubench` command. It imports nothing before it can be interrupted quietly."""

import gc
import os
import signal

_INTERRUPTED = 130
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
"""A campaign's records are millions of objects that stay. At Python's default, it searches them for garbage often."""


def main() -> None:
    """Load the command line, and run it."""
    # Nothing needs cleaning up yet, and an import may swallow a KeyboardInterrupt or turn it into another error.
    signal.signal(signal.SIGINT, lambda *_: os._exit(_INTERRUPTED))
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    from vgpubench import cli

    cli.main()


if __name__ == "__main__":
    main()
