"""Prompts, made up or from the files that people have."""

import json
from collections import Counter
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from tests.support import llm
from vgpubench.errors import InputError
from vgpubench.kinds.llm.models.datasets import MOST_EXCHANGES, Exchange, read_exchanges

ASKED = Exchange("Why is it so?", "Because.")


@pytest.fixture
def prepare(tiny_llama):
    return lambda **keys: llm.prepare(tiny_llama, llm.ON_SLICE, **keys)


def write(records, name="chats.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return Path(name).absolute()


def test_every_length_in_a_range_is_equally_common(prepare):
    prepared = prepare(input_tokens="61-124", output_tokens=[2, 5])
    library = llm.prompts_of(prepared).library

    assert Counter(len(prompt.token_ids) for prompt in library) == dict.fromkeys(range(61, 125), 16)
    assert Counter(prompt.output_tokens for prompt in library) == dict.fromkeys(range(2, 6), 256)
    assert (prepared.mean_input_tokens, prepared.mean_output_tokens, prepared.context_tokens) == (92.5, 3.5, 129)


def test_prompts_are_the_same_on_every_computer_and_in_every_release(prepare):
    assert llm.prompts_of(prepare(input_tokens=6)).library[0].token_ids == (119, 113, 105, 100, 17, 23)


def test_only_a_shared_prefix_is_shared(prepare):
    prompts = llm.prompts_of(prepare(input_tokens=30, shared_prefix_tokens=20))

    assert prompts.shared_prefix_tokens == 20
    assert len({prompt.token_ids[:20] for prompt in prompts.library}) == 1
    assert len({prompt.token_ids[20:] for prompt in prompts.library}) == 1024
    assert 0 not in prompts.plain_token_ids


def test_lengths_may_fill_the_context_but_no_more(prepare):
    assert prepare(input_tokens=1020, output_tokens=4).context_tokens == 1024
    with pytest.raises(InputError, match="context of 1,024 tokens, and 1,020 in and 5 out"):
        prepare(input_tokens="8-1020", output_tokens=5)


def test_a_data_set_gives_its_own_lengths_and_loses_what_cannot_be_sent(prepare):
    records = [
        {"prompt": "abcdef", "completion": "abc"},
        {"prompt": "abcdefgh", "output_tokens": 7},
        {"prompt": "abc", "completion": "too short a prompt"},
        {"prompt": "too short a reply", "completion": "a"},
        {"prompt": "a" * 1020, "output_tokens": 5},
    ]
    prepared = prepare(dataset=str(write(records)), input_tokens=None, output_tokens=None)

    library = llm.prompts_of(prepared).library
    assert sorted((len(prompt.token_ids), prompt.output_tokens) for prompt in library) == [(6, 3), (8, 7)]
    assert not prepared.info.synthetic
    other = prepare(dataset=str(write(records[:1])), input_tokens=None, output_tokens=None)
    assert other.info.dataset != prepared.info.dataset


def test_given_lengths_cut_a_text_or_run_on(prepare, tiny_llama):
    prepared = prepare(dataset=str(write(["abc", "defghijklm"])), input_tokens=8)

    decode = Tokenizer.from_file(str(tiny_llama / "tokenizer.json")).decode
    assert {decode(prompt.token_ids) for prompt in llm.prompts_of(prepared).library} == {"abcdefgh", "defghijk"}


@pytest.mark.parametrize(
    ("records", "problem"),
    [
        ([{"prompt": "abcdef"}], "no replies to take lengths from"),
        ([{"prompt": "a", "output": "abc"}], "no prompt can"),
    ],
)
def test_a_data_set_that_gives_nothing_to_send_is_refused(prepare, records, problem):
    with pytest.raises(InputError, match=problem):
        prepare(dataset=str(write(records)), input_tokens=None, output_tokens=None)


def turns(*pairs, role="from", content="value"):
    return [{role: who, content: what} for who, what in pairs]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"Prompt": ASKED.prompt, "Response": ASKED.reply}, ASKED),
        (
            {"conversations": turns(("gpt", "Hi"), ("human", ASKED.prompt), ("gpt", ASKED.reply), ("human", "Oh"))},
            ASKED,
        ),
        (
            {"messages": turns(("system", "Be brief."), ("user", [{"text": "Why?"}]), role="role", content="content")},
            Exchange("Be brief.\n\nWhy?"),
        ),
        ({"instruction": "Add.", "input": "1, 2", "output": 3}, Exchange("Add.\n\n1, 2", "3")),
        ({"body": {"prompt": "Why?", "max_tokens": "12"}}, Exchange("Why?", reply_tokens=12)),
        ({"turns": ["Why?", "How?"], "output_length": 12.0}, Exchange("Why?\n\nHow?", reply_tokens=12)),
        ({"prompt": "Why?", "output_tokens": float("nan")}, Exchange("Why?")),
        ({"text": "half an emoji \ud83d"}, Exchange("half an emoji \ufffd")),
    ],
)
def test_records_are_read_as_tools_write_them(record, expected):
    assert read_exchanges(write([{"conversations": []}, record])) == [expected]


RECORD = json.dumps({"prompt": ASKED.prompt, "completion": ASKED.reply})


@pytest.mark.parametrize(
    "content",
    [
        f"{RECORD}\r\n\r\n{RECORD}".encode("utf-16"),
        f"\ufeff{RECORD}\n\ufeff{RECORD}\n".encode(),
        json.dumps([json.loads(RECORD)] * 2, indent=2).encode(),
        f"[{RECORD},{RECORD},]".encode(),
    ],
)
def test_files_are_read_as_people_save_them(content):
    Path("chats").write_bytes(content)

    assert read_exchanges(Path("chats")) == [ASKED, ASKED]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "has no prompts"),
        (f"{RECORD}\n{RECORD[:20]}", "chats:2: not JSON"),
        (f"[{RECORD},", "cut short"),
        (f'{RECORD}\n\n{{"query": "Why?"}}', "chats:3: this record has no `prompt`"),
        ('{"prompt": "Why?", "max_tokens": -1}', "chats:1: the length of a reply is a whole number, and '-1'"),
        ('{"prompt": [1, 2, 3]}', "not token ids"),
        ('{"messages": [{"role": "customer", "content": "Why?"}]}', "a turn is from 'customer'"),
        ('{"messages": "Why?"}', "a list of turns"),
        ("prompt,completion\nWhy?,Because.", "JSONL or ShareGPT"),
        ('{"prompt": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_faulty_file_is_refused_with_its_line(text, problem):
    Path("chats").write_text(text)

    with pytest.raises(InputError, match=problem):
        read_exchanges(Path("chats"))


def test_a_large_file_is_sampled_from_end_to_end():
    exchanges = read_exchanges(write(str(number) for number in range(3 * MOST_EXCHANGES)))

    assert [int(exchange.prompt) for exchange in exchanges] == list(range(0, 3 * MOST_EXCHANGES, 4))
