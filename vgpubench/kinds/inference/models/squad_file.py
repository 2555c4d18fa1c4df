"""Reads SQuAD's questions: in its own nested JSON, or one to a record, as Hugging Face has them."""

from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from vgpubench.errors import InputError
from vgpubench.kinds.common.json_records import json_records, line_at, lowered_keys, refuse_binary_table
from vgpubench.schema.base import first_problem
from vgpubench.text import read_text

_MAX_BYTES = 2**30
_MEND = "SQuAD is JSON or JSONL."


class _Part(BaseModel):
    """An object in the file. Its keys may be in any letter case, and an answer such as 1990 may be a number."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _in_lower_case(cls, keys: Any) -> Any:
        return lowered_keys(keys) if isinstance(keys, dict) else keys


class Answer(_Part):
    text: str


class Question(_Part):
    question: str
    answers: list[Answer] = Field([], validation_alias=AliasChoices("answers", "answer", "answer_text"))

    @field_validator("answers", mode="before")
    @classmethod
    def _one_object_each(cls, answers: Any) -> Any:
        """Hugging Face has one object with a list of texts, and other tools have just the texts."""
        if isinstance(answers, dict):
            answers = lowered_keys(answers).get("text", answers)
        if answers is None:
            return []
        if isinstance(answers, str | int):
            answers = [answers]
        if not isinstance(answers, list):
            return answers
        return [answer if isinstance(answer, dict) else {"text": answer} for answer in answers]


class _FlatQuestion(Question):
    context: str


class _Paragraph(_Part):
    context: str
    qas: list[Question]


class _Article(_Part):
    paragraphs: list[_Paragraph]


class Example(NamedTuple):
    """One question with its paragraph."""

    context: str
    qa: Question


def read_examples(path: Path) -> list[Example]:
    """The file's questions, in its order. Either all have an answer, or none has."""
    refuse_binary_table(path)
    text = read_text(path, _MAX_BYTES)
    examples = []
    for offset, record in json_records(text, path, _MEND):
        data = lowered_keys(record).get("data") if isinstance(record, dict) else None
        entries = data if isinstance(data, list) else [record]
        for position, entry in enumerate(entries):
            try:
                examples += _examples_in(entry)
            except ValidationError as error:
                where = f"entry {position + 1} of `data`" if entries is data else f"line {line_at(text, offset)}"
                raise InputError(f"{path} is not SQuAD JSON: in {where}, {first_problem(error)}.") from error

    if not examples:
        raise InputError(f"{path} holds no question.")
    has_answer = [bool(example.qa.answers) for example in examples]
    if any(has_answer) and not all(has_answer):
        raise InputError(f"{path} has questions without an answer, as SQuAD v2.0 does. Use v1.1.")
    return examples


def _examples_in(entry: Any) -> list[Example]:
    """Those of an article, of a paragraph, or of a record with one question."""
    keys = lowered_keys(entry) if isinstance(entry, dict) else {}
    if "paragraphs" in keys:
        paragraphs = _Article.model_validate(entry).paragraphs
    elif "qas" in keys:
        paragraphs = [_Paragraph.model_validate(entry)]
    else:
        flat = _FlatQuestion.model_validate(entry)
        return [Example(flat.context, Question.model_construct(question=flat.question, answers=flat.answers))]

    examples = []
    for paragraph in paragraphs:
        examples += [Example(paragraph.context, qa) for qa in paragraph.qas]
    return examples
