"""The family of expected failures. The API raises them, and a command shows one as a message and an exit status."""

from collections.abc import Iterator
from contextlib import contextmanager


class VgpubenchError(Exception):
    """The work failed. Every expected failure is one of these, or of a subclass.

    The message names the cause and, where one is known, the mend.
    """

    exit_status = 1


class InputError(VgpubenchError):
    """A file, flag or argument is wrong. Nothing was changed."""

    exit_status = 2


def os_error_message(error: OSError) -> str:
    """Such as `results/first: Permission denied.`"""
    return f"{error.filename or 'Error'}: {error.strerror or error}."


@contextmanager
def translating_os_errors() -> Iterator[None]:
    """Raise an `OSError`, such as a full disk, as a `VgpubenchError`. It decorates the API's functions."""
    try:
        yield
    except OSError as error:
        raise VgpubenchError(os_error_message(error)) from error
