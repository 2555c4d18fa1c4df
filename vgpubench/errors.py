"""The family of expected failures. The API raises them, and a command shows one as a message and an exit status."""


class VgpubenchError(Exception):
    """The work failed. Every expected failure is one of these, or of a subclass.

    The message names the cause and, where one is known, the mend.
    """

    exit_status = 1


class InputError(VgpubenchError):
    """A file, flag or argument is wrong. Nothing was changed."""

    exit_status = 2
