"""Lays out `--help`: commands and options under headings, and examples at the end.

Typer groups them only in its Rich layout, which draws boxes and takes longer to load than all the rest of the help.
"""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from typer.core import TyperCommand, TyperGroup

if TYPE_CHECKING:
    from typer._click import Context, HelpFormatter

WHAT_TO_RUN = "What to run"
WORKLOAD = "The workload"
BOUNDS = "Latency bounds, for Server mode"
LENGTH = "How long to measure"
WHERE = "Where to run"
HOW = "How to run"
OUTPUT = "The answer"
_HEADINGS = (WHAT_TO_RUN, WORKLOAD, BOUNDS, LENGTH, WHERE, HOW, OUTPUT)
"""The groups of options that `run` and `explore` have, in their order."""

_INDENT = "  "
_GAP = 2
"""The spaces between a name and its description."""

_Rows = Sequence[tuple[str, str]]
"""Each name with its description."""


class CommandPage(TyperCommand):
    """A command whose options stand under their `rich_help_panel`, and whose `epilog` holds its examples."""

    def collect_usage_pieces(self, ctx: "Context") -> list[str]:
        arguments = [parameter for parameter in self.params if _is_argument(parameter)]
        return ["[OPTIONS]", *map(_name, arguments)]

    def format_options(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        _write_sections(_parameter_sections(self.get_params(ctx)), formatter)

    def format_epilog(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        _write_examples(self.epilog or "", formatter)


class FrontPage(TyperGroup):
    """The program's own help. Its commands stand under their `rich_help_panel`, each with its whole summary."""

    def format_options(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        sections = defaultdict(list)
        for name, command in self.commands.items():
            assert isinstance(command, CommandPage)
            summary, _, _ = (command.help or "").partition("\n\n")
            sections[str(command.rich_help_panel)].append((name, summary))
        _write_sections(sections, formatter)
        _write_sections(_parameter_sections(self.get_params(ctx)), formatter)

    def format_epilog(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        _write_examples(self.epilog or "", formatter)


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _name(parameter: Any) -> str:
    """Such as `--all`, `--repeats N`, `FILE...` or, for an argument that may be left out, `[SCENARIO...]`."""
    if _is_argument(parameter):
        name: str = parameter.metavar
        if parameter.nargs != 1:
            name += "..."
        return name if parameter.required else f"[{name}]"
    flags = ", ".join(parameter.opts)
    return flags if parameter.is_flag else f"{flags} {parameter.metavar}"


def _parameter_sections(parameters: Iterable[Any]) -> dict[str, _Rows]:
    """By heading: the arguments, each group of options, and then the options that have no group."""
    arguments = []
    groups: dict[str, list[tuple[str, str]]] = {heading: [] for heading in _HEADINGS}
    others = []
    for parameter in parameters:
        row = (_name(parameter), parameter.help)
        if _is_argument(parameter):
            arguments.append(row)
        elif parameter.rich_help_panel:
            groups[parameter.rich_help_panel].append(row)
        else:
            others.append(row)
    last_heading = "Other options" if any(groups.values()) else "Options"
    sections = {"Arguments": arguments, **groups, last_heading: others}
    return {heading: rows for heading, rows in sections.items() if rows}


def _write_sections(sections: Mapping[str, _Rows], formatter: "HelpFormatter") -> None:
    """All descriptions start in one column. No line breaks at a hyphen, which would split a flag or a choice."""
    name_width = max(len(name) for rows in sections.values() for name, _ in rows) + _GAP
    for heading, rows in sections.items():
        formatter.write(f"\n{heading}:\n")
        for name, description in rows:
            lead = _INDENT + name.ljust(name_width)
            lines = textwrap.fill(
                description,
                formatter.width,
                initial_indent=lead,
                subsequent_indent=" " * len(lead),
                break_on_hyphens=False,
                break_long_words=False,
            )
            formatter.write(f"{lines}\n")


def _write_examples(examples: str, formatter: "HelpFormatter") -> None:
    """They keep their own line breaks, so that they can be pasted into a shell."""
    lines = textwrap.dedent(examples).strip()
    formatter.write(f"\nExamples:\n{textwrap.indent(lines, _INDENT)}\n")
