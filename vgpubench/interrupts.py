"""Handles the signals that end a command: Ctrl-C, `kill` and a closed terminal."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
"""Windows has no SIGHUP."""


def interrupt_on_termination() -> None:
    """Make `kill` and a closed terminal clean up as Ctrl-C does, unless they are ignored (`nohup`)."""
    for number in _SIGNALS:
        if number == signal.SIGINT or signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def is_disguised_interrupt(error: Exception) -> bool:
    """Whether an interrupt caused this error. Loading an extension module, or making a class, wraps it in another."""
    cause: BaseException | None = error
    while isinstance(cause, ImportError | RuntimeError):
        cause = cause.__cause__ or cause.__context__
    return isinstance(cause, KeyboardInterrupt)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back an interrupt until a short clean-up is over."""
    if threading.current_thread() is not threading.main_thread():
        yield  # only the main thread is interrupted, and only it may set handlers
        return
    held: list[int] = []

    def hold(number: int, _frame: object) -> None:
        held.append(number)

    usual_handlers = {}
    for number in _SIGNALS:
        usual_handlers[number] = signal.signal(number, hold)
    try:
        yield
    finally:
        for number, handler in usual_handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
