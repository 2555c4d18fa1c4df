from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vgpubench.errors import InputError
from vgpubench.text import decode, read_text

MARK = "\N{BYTE ORDER MARK}"
ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be"]
SHORT_TEXTS = ["", "a", "é", "\n", "{}", "a: 1", "é.jpg 1\n", "n: 🚀", "a試", "name: 3 × 2g", "# coding: latin-1\né"]

any_text = st.text(st.characters(codec="utf-8", exclude_characters="\0\r"))


@pytest.mark.parametrize("mark", ["", MARK], ids=["unmarked", "marked"])
@pytest.mark.parametrize("encoding", [*ENCODINGS, "utf-32-le", "utf-32-be"])
def test_even_the_shortest_files_are_read_exactly(encoding, mark):
    decoded = [decode((mark + text).encode(encoding)) for text in SHORT_TEXTS]

    assert decoded == SHORT_TEXTS


@given(text=any_text, encoding=st.sampled_from(ENCODINGS))
def test_any_text_is_read_after_a_byte_order_mark(text, encoding):
    assert decode((MARK + text).encode(encoding)) == text


@given(first=st.characters(min_codepoint=32, max_codepoint=255), rest=any_text, encoding=st.sampled_from(ENCODINGS))
def test_any_text_that_starts_in_latin_1_is_read_without_a_mark(first, rest, encoding):
    assert decode((first + rest).encode(encoding)) == first + rest


@given(text=any_text)
def test_utf_8_may_start_with_any_character(text):
    assert decode(text.encode()) == text.removeprefix(MARK)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_line_ending_becomes_a_line_feed(encoding):
    assert decode("a\r\nb\rc\n\r\r\nd\r".encode(encoding)) == "a\nb\nc\n\n\nd\n"


@pytest.mark.parametrize("data", ["a: 1\nname: café\n".encode("cp1252"), "a: 1\nb: 2".encode("utf-16")[:-1]])
def test_other_bytes_are_refused_with_their_line_and_never_guessed_at(data):
    Path("s.yaml").write_bytes(data)

    with pytest.raises(InputError, match=r"s\.yaml:2: not UTF-8 or UTF-16 text\. Save the file as UTF-8"):
        read_text(Path("s.yaml"))
