"""The `vgpubench` command. It imports nothing before it can be interrupted quietly."""

import os
import signal

_INTERRUPTED = 130


def main() -> None:
    """Load the command line, and run it."""
    # Nothing needs cleaning up yet, and an import may swallow a KeyboardInterrupt or turn it into another error.
    signal.signal(signal.SIGINT, lambda *_: os._exit(_INTERRUPTED))
    from vgpubench import cli

    cli.main()


if __name__ == "__main__":
    main()
