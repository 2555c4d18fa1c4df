"""Handles the signals that end a command: Ctrl-C, `kill` and a closed terminal."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
"""Windows has no SIGHUP."""
_REPEAT_AFTER_S = 0.01


class _ThreadsStop(threading.local):
    event: threading.Event | None = None


_stop = _ThreadsStop()


def interrupt_on_termination() -> None:
    """Make `kill` and a closed terminal clean up as Ctrl-C does, unless they are ignored (`nohup`)."""
    for number in _SIGNALS:
        if number == signal.SIGINT or signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    sys.unraisablehook = _repeat_lost_interrupt


def _repeat_lost_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python prints and drops an interrupt that strikes in a finalizer, and every import runs one."""
    if unraisable.exc_type is KeyboardInterrupt:
        timer = threading.Timer(_REPEAT_AFTER_S, signal.raise_signal, [signal.SIGINT])
        timer.daemon = True
        timer.start()
    else:
        sys.__unraisablehook__(unraisable)


def is_disguised_interrupt(error: Exception) -> bool:
    """Whether an interrupt caused this error. Loading an extension module, or making a class, wraps it in another."""
    cause: BaseException | None = error
    while isinstance(cause, ImportError | RuntimeError):
        cause = cause.__cause__ or cause.__context__
    return isinstance(cause, KeyboardInterrupt)


@contextmanager
def cut_off_at(deadline: float) -> Iterator[threading.Event]:
    """End the block as Ctrl-C would if it lasts to a monotonic deadline, and go on after it. The event says if it did.

    Where Ctrl-C could not end it, such as on another thread than the main one, the block is left to run.
    """
    was_cut_off = threading.Event()
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield was_cut_off
        return
    main_thread = threading.get_ident()

    def interrupt() -> None:
        was_cut_off.set()
        if hasattr(signal, "pthread_kill"):
            signal.pthread_kill(main_thread, signal.SIGINT)  # only this ends a wait in the operating system
        else:
            signal.raise_signal(signal.SIGINT)

    timer = threading.Timer(min(max(deadline - time.monotonic(), _REPEAT_AFTER_S), threading.TIMEOUT_MAX), interrupt)
    try:
        try:
            timer.start()
            yield was_cut_off
        finally:
            timer.cancel()
            timer.join()
    except KeyboardInterrupt:
        if not was_cut_off.is_set():
            raise
    except Exception as error:
        if not (was_cut_off.is_set() and is_disguised_interrupt(error)):
            raise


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


@contextmanager
def interrupted_by(event: threading.Event) -> Iterator[None]:
    """Let another thread interrupt this one, which no signal reaches. The interrupt strikes in `pause`."""
    _stop.event = event
    try:
        yield
    finally:
        _stop.event = None


def pause(seconds: float) -> None:
    """Sleep. A thread that is told to stop gets a `KeyboardInterrupt`, but only once, so that it can clean up."""
    if _stop.event is None:
        time.sleep(seconds)
    elif _stop.event.wait(seconds):
        _stop.event = None
        raise KeyboardInterrupt
