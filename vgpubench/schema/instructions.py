"""How to set a layout up by hand. A platform writes it, and a report shows it."""

from vgpubench.schema.base import Frozen


class Instruction(Frozen):
    """One thing to do, or one way to do it."""

    sentence: str
    text: str = ""
    """Commands or a file's content, to be copied as they are."""
