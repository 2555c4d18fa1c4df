"""Label files and SQuAD files, in the forms in which they are published and saved."""

import json
from pathlib import Path

import pytest

from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.images import list_images
from vgpubench.kinds.inference.models.squad_file import read_examples
from vgpubench.schema.base import fingerprint

IMAGES = [Path("val/a 1.JPEG"), Path("val/b.png")]


@pytest.fixture
def folder():
    Path("val").mkdir()
    for image in IMAGES:
        image.touch()
    return Path("val")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("val/val.txt", "a 1.JPEG 65\nb.png 0\n"),
        ("val.txt", "a 1.JPEG 65\nb.png 0\n"),
        ("val.txt", "val/a 1.JPEG 65\nval\\b.png 0\n"),
        ("val/truth.tsv", "a 1.JPEG\t65\nb.png\t0\n"),
        ("val/labels.csv", 'sep=;\nMy labels;;\n\nfile;label;\n"a 1.JPEG";"65";\n;;\nb.png;0;\n'),
        ("val/labels.csv", ",file,label\n0,a 1.JPEG,65.0\n1,b.png,0.0\n"),
        ("val/labels.csv", "filename,width,label,label_id\na 1.JPEG,500,snake,65\nb.png,375,tench,0\n"),
        ("val/train.csv", "id,label\na 1,65\nb,0\n"),
        ("val/labels.csv", "label,file\n65,a 1.JPEG\n0,b.png\n"),
    ],
)
def test_labels_are_found_under_any_name_and_in_any_usual_form(folder, name, text):
    Path(name).write_text(text)

    assert list_images(folder, 1000) == (IMAGES, [65, 0])


def test_a_list_that_was_made_on_macos_finds_images_with_accents(folder):
    image = folder / "caf\N{LATIN SMALL LETTER E WITH ACUTE}.png"
    image.touch()
    (folder / "val.txt").write_text("cafe\N{COMBINING ACUTE ACCENT}.png 7\n")

    assert list_images(folder, 1000) == ([image], [7])


def test_text_files_without_labels_leave_the_images_unlabelled(folder):
    (folder / "labels.txt").write_text("tench\ngoldfish\n")
    (folder / "labels.json").write_text('{"0": "tench"}')
    (folder / "credits.txt").write_text("b.png by somebody\n")

    assert list_images(folder, 1000) == (IMAGES, [])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"val.txt": "b.png 1", "train.txt": "b.png 2"}, "several lists of images: train.txt, val.txt"),
        ({"labels.csv": "file,label\nb.png,cat"}, "labels.csv:2: expected a file name and a class number"),
        ({"labels.txt": "65\n0\n"}, "labels.txt has classes without the names of their images"),
        ({"labels.csv": "file,label\n,65\n,0\n"}, "labels.csv has classes without the names"),
        ({"labels.json": '{"b.png": 0}'}, "labels.json has its labels in JSON"),
        ({"metadata.jsonl": '{"file_name": "b.png", "label": 0}'}, "metadata.jsonl has its labels in JSON"),
        ({"val.txt": ""}, "val.txt lists no image"),
        ({"val.csv": "row,file\n0,b.png"}, "val.csv:2: expected a file name and a class number"),
        ({"val.txt": "c.png 1\nb.png 2"}, "val.txt:1: there is no image val/c.png"),
        ({"ILSVRC2012_validation_ground_truth.txt": "490\n361"}, "does not number the classes as the model does"),
    ],
)
def test_labels_that_cannot_be_used_are_never_passed_over(folder, files, message):
    for name, text in files.items():
        (folder / name).write_text(text)

    with pytest.raises(InputError, match=message):
        list_images(folder, 1000)


CONTEXT = "It opened in 1990 in Köln."
ANSWERS = {"When?": "1990", "Where?": "Köln"}
QAS = [{"question": question, "answers": [{"text": answer}]} for question, answer in ANSWERS.items()]
FLAT = [{"context": CONTEXT, "question": key, "answers": {"text": [answer]}} for key, answer in ANSWERS.items()]


def squad(text, name="squad.json"):
    Path(name).write_text(text)
    return read_examples(Path(name))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"data": FLAT}),
        json.dumps(FLAT),
        "\n\n".join(map(json.dumps, FLAT)),
        json.dumps([{"context": CONTEXT, **qa} for qa in QAS]),
        json.dumps([{"context": CONTEXT, "question": key, "answer": answer} for key, answer in ANSWERS.items()]),
        json.dumps([{"context": CONTEXT, "qas": QAS}]),
        json.dumps({"Data": FLAT}).replace("question", "Question").replace('["1990"]', "[1990]"),
    ],
)
def test_every_form_of_squad_is_the_same_data(text):
    nested = squad(json.dumps({"data": [{"paragraphs": [{"context": CONTEXT, "qas": QAS}]}]}))

    examples = squad(text)

    assert [(context, qa.question, qa.answers[0].text) for context, qa in examples] == [
        (CONTEXT, question, answer) for question, answer in ANSWERS.items()
    ]
    assert fingerprint(examples) == fingerprint(nested)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", json.dumps({"data": [FLAT[0], {"question": "Why?"}]}), "entry 2 of `data`, context: Field required"),
        ("a.json", json.dumps([FLAT[0], FLAT[1] | {"answers": {"text": []}}]), "as SQuAD v2.0 does"),
        ("a.parquet", "PAR1", "Convert it first"),
    ],
)
def test_a_squad_file_that_cannot_be_used_says_why(name, text, message):
    with pytest.raises(InputError, match=message):
        squad(text, name)
