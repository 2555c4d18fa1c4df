"""`--help` is whole, fits a terminal, and says what the commands really accept."""

import re
import shlex

import pytest
import typer

from tests.support.product import vgpubench
from vgpubench.cli import app, choices
from vgpubench.gpus.boards import BOARDS
from vgpubench.platforms.vsphere.esxi import ACTIONS
from vgpubench.plugins import platform_names
from vgpubench.report.formats import pick_format
from vgpubench.schema.providers import PROVIDERS
from vgpubench.spec.rulesets import RULESETS
from vgpubench.spec.workload import all_models, all_modes, default_workload_type, parse_workload

PROGRAM = typer.main.get_command(app)
COMMANDS = PROGRAM.commands


def help_page(*command):
    return vgpubench(*command, "--help", variables={"COLUMNS": "80"}).stdout


def in_one_line(text):
    return " ".join(text.split())


def examples_in(page):
    """The words of each example, without the program's name."""
    script = page.partition("\nExamples:\n")[2].replace("\\\n", " ")
    lines = [shlex.split(line, comments=True) for line in script.splitlines()]
    assert {words[0] for words in lines if words} == {"vgpubench"}
    return [words[1:] for words in lines if words]


def help_of(command, flag):
    return next(parameter.help for parameter in COMMANDS[command].params if flag in parameter.opts)


def test_the_front_page_groups_the_commands_in_the_order_of_use_with_whole_summaries():
    page = help_page()

    rows = dict(re.findall(r"(?m)^  ([a-z]+)  +(.+)$", page))

    assert rows == {name: command.help.splitlines()[0] for name, command in COMMANDS.items()}
    assert all(summary.endswith(".") for summary in rows.values())
    in_order = ["Describe the study:", "  init", "Prepare the lab:", "  doctor", "Measure:", "  run", "  report"]
    assert sorted(in_order, key=page.index) == in_order
    assert max(map(len, page.splitlines())) <= 80
    assert examples_in(page)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_page_fits_80_columns_and_explains_every_parameter_in_full(name):
    page = help_page(name)

    assert max(map(len, page.splitlines())) <= 80
    assert not re.search(r"<\w|\w\[\w+\]|\bNone\b|\bTEXT\b|\bINTEGER\b|[a-z]\.\.\.|[a-z]-\n", page)
    for parameter in COMMANDS[name].params:
        assert re.fullmatch(r"[A-Z].+ .+\.", parameter.help), parameter.name
        assert parameter.help in in_one_line(page)
        assert getattr(parameter, "is_flag", False) or re.match("[A-Z]", parameter.metavar), parameter.name


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_examples_that_parse(name):
    examples = examples_in(help_page(name))

    assert {words[0] for words in examples} == {name}
    for words in examples:
        assert COMMANDS[name].make_context(name, words[1:]).args == []


@pytest.mark.parametrize("name", ["run", "explore"])
def test_the_large_commands_have_all_their_options_in_groups(name):
    ungrouped = help_page(name).partition("Other options:")[2].partition("Examples:")[0]

    assert re.findall(r"--[a-z-]+", ungrouped) == ["--help"]


@pytest.mark.parametrize(
    ("command", "flag", "accepted"),
    [
        ("run", "--mode", all_modes()),
        ("run", "--model", all_models()),
        ("run", "--ruleset", RULESETS),
        ("run", "--provider", PROVIDERS),
        ("explore", "--model", default_workload_type().MODELS),
        ("explore", "--ruleset", RULESETS),
        ("explore", "--provider", PROVIDERS),
        ("explore", "--platform", platform_names()),
        ("advise", "--platform", platform_names()),
        ("layouts", "--gpu", BOARDS),
        ("host", "action", ACTIONS),
    ],
)
def test_the_help_lists_every_choice(command, flag, accepted):
    words = {word.rstrip(".") for word in re.findall(r"[\w.-]+", help_of(command, flag))}

    assert set(accepted) <= words


def test_the_formats_precisions_and_bounds_in_the_help_are_the_real_ones():
    language_model = {"model": "Qwen/Qwen3-8B", "input_tokens": 8, "output_tokens": 8}

    assert tuple(pick_format(name, None) for name in choices.FORMATS) == choices.FORMATS
    assert parse_workload({"model": "bert", "precision": choices.PRECISIONS}).precision == choices.PRECISIONS
    workload = parse_workload(language_model | {"precision": choices.LLM_PRECISIONS})
    assert workload.precision == choices.LLM_PRECISIONS
    assert help_of("explore", "--ttft-ms").endswith(f"Default: {workload.ttft_ms:g}.")
    assert help_of("explore", "--tpot-ms").endswith(f"Default: {workload.tpot_ms:g}.")
