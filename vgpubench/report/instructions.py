"""A platform's instructions as text."""

from collections.abc import Sequence

from vgpubench.report.plain_text import PlainText
from vgpubench.schema.instructions import Instruction


def add_instructions(text: PlainText, instructions: Sequence[Instruction]) -> None:
    """Add each sentence, and under it what is to be copied."""
    for instruction in instructions:
        text.add_line(instruction.sentence)
        if instruction.text:
            text.add_verbatim(instruction.text)
