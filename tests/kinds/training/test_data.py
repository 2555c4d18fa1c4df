"""Image folders and parallel text, as people keep them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import corpora
from tests.support.product import vgpubench, write_scenario
from vgpubench.errors import InputError
from vgpubench.kinds.training.data import catalogues
from vgpubench.kinds.training.data.images import pack_images, pack_split_images
from vgpubench.kinds.training.data.text import ParallelText, pack_text, read_parallel_text
from vgpubench.kinds.training.kind import TrainingKind
from vgpubench.kinds.training.runner import job
from vgpubench.kinds.training.runner.image_files import ImageFiles
from vgpubench.kinds.training.runner.token_batches import token_batches
from vgpubench.spec.files import load_scenario
from vgpubench.spec.lab import Lab

EN_DE = ("en", "de")


@pytest.mark.parametrize("cold", [False, True])
def test_a_class_has_one_label_in_both_splits_and_its_files_come_back_whole(quiet, cold):
    folder = corpora.colours(splits=(("Train", 4), ("Validation", 2)))
    shutil.rmtree(folder / "Validation/blue")

    packed = pack_split_images(folder, quiet)

    validation = ImageFiles(packed.folder, job.VALIDATION_INDEX_FILE, cold)
    files = [file.read_bytes() for file in sorted(folder.glob("Validation/*/*"))]
    assert (packed.training_samples, packed.outputs) == (12, 3)
    assert [validation.read(position) for position in range(4)] == list(zip(files, [1, 1, 2, 2], strict=True))
    assert pack_images(folder, quiet).training_samples == 12


def cut_short(*files):
    """As by a download that broke off. The header is whole."""
    for file in files:
        file.write_bytes(file.read_bytes()[:-10])


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda folder: shutil.rmtree(folder / "val"), "has no validation split"),
        (lambda folder: (folder / "val/red").rename(folder / "val/rot"), "has the class 'rot'"),
        (lambda folder: (folder / "val/red/0.jpg").rename(folder / "val/0.jpg"), "in no class's folder"),
        (lambda folder: (folder / "val/red/0.jpg").write_text("?"), "is not a readable image"),
        (lambda folder: cut_short(*folder.glob("train/*/0.jpg")), "blue/0.jpg is not a .* for .*green.*red/0.jpg"),
        (shutil.rmtree, "There is no data folder"),
    ],
)
def test_a_folder_that_cannot_be_trained_on_is_refused(quiet, damage, reason):
    folder = corpora.colours(splits=(("train", 1), ("val", 1)))
    damage(folder)

    with pytest.raises(InputError, match=reason):
        pack_split_images(folder, quiet)


def test_validate_counts_the_data_and_copies_none(monkeypatch, tmp_path):
    monkeypatch.setenv("VGPUBENCH_CACHE", str(tmp_path / "cache"))
    corpora.colours()
    corpora.numbers()
    Path("colours/train/red/scan.tif").touch()
    shutil.rmtree("colours/val/blue")
    digits = corpora.COLOUR_CLASSIFIER | {"dataset": "mnist-5k"}
    scenario = write_scenario("s", workloads=[corpora.COLOUR_CLASSIFIER, corpora.COUNTING_TRANSLATOR, digits])

    printed = vgpubench("validate", scenario).stdout

    assert "3 classes, with 96 images for training, and 10 for validation" in printed
    assert "That leaves out 1, such as scan.tif" in printed
    assert "has no images of blue" in printed
    assert "1,000 pairs for training, and 21 for validation" in printed
    assert list(tmp_path.glob("cache/training-*")) == []


@pytest.mark.parametrize(
    ("workload", "reason"),
    [
        (corpora.COLOUR_CLASSIFIER | {"batch_size": 49}, "one step takes 98 images, and there are 96"),
        (corpora.COUNTING_TRANSLATOR | {"batch_tokens": 100_000}, "2 ranks needs a batch, and the text fills 1"),
        (corpora.COLOUR_CLASSIFIER | {"warmup": "500 steps"}, "takes 500 steps, and the whole run has 444"),
        (corpora.COUNTING_TRANSLATOR | {"warmup": "4000 steps"}, "takes 4,000 steps"),
    ],
)
def test_data_that_gives_too_few_steps_is_refused_before_any_run(quiet, workload, reason):
    corpora.colours()
    corpora.numbers()
    scenario = load_scenario(write_scenario("s", workloads=workload | {"ranks": 2}))

    with pytest.raises(InputError, match=reason):
        TrainingKind(Lab(), quiet).plan(scenario)


def write_text(english, german, names=("train", "val")):
    for name in names:
        Path(f"{name}.en").write_bytes(english)
        Path(f"{name}.de").write_bytes(german)


def test_text_from_any_editor_gives_the_same_pairs():
    english = "\ufeffA  cat\rsat.\r\n\r\nA\u2028dog.\r\n\r\n\r\n".encode()
    write_text(english, "Eine Katze saß.\nVerwaist\nEin Hund.".encode("utf-16"), names=("Train", "dev"))

    text = read_parallel_text(Path(), EN_DE)

    assert text.training == text.validation == [("A cat sat.", "Eine Katze saß."), ("A dog.", "Ein Hund.")]


def test_text_from_a_mac_gives_the_same_pairs():
    write_text(b"five\rtwelve\r", "fu\u0308nf\rzwo\u0308lf\r".encode())

    assert read_parallel_text(Path(), EN_DE).training == [("five", "fünf"), ("twelve", "zwölf")]


@pytest.mark.parametrize(
    ("german", "languages", "reason"),
    [
        (b"eins\n", EN_DE, "has 2 lines, and train.de has 1"),
        (b"eins\nf\xfcnf\n", EN_DE, "train.de:2: not UTF-8"),
        (b"eins\nzwei\n", ("en", "fr"), "has no train.fr. It holds train.de, train.en"),
    ],
)
def test_text_that_does_not_line_up_is_refused(german, languages, reason):
    write_text(b"one\ntwo\n", german)

    with pytest.raises(InputError, match=reason):
        read_parallel_text(Path(), languages)


def test_subwords_spell_the_sentences_and_only_training_loses_the_long_ones(quiet):
    short = ("Say <END>, (now)!", "Sag es: „groß“.")
    long = ("Say " * 30 + "now", "Sag es")

    packed = pack_text(ParallelText(EN_DE, [short, long], [long, short]), 60, 24, quiet)

    tokens = np.load(packed.folder / job.TOKENS_FILE)
    pieces = json.loads((packed.folder / job.PIECES_FILE).read_text())
    (pair,) = np.load(packed.folder / job.INDEX_FILE)
    sentences = [tokens[start : start + length].tolist() for start, length in pair]
    spelt = ["".join(pieces[token] for token in sentence[:-1]) for sentence in sentences]
    assert tuple(each.replace(job.WORD_START, " ").strip() for each in spelt) == short
    assert [sentence.index(job.Token.END) for sentence in sentences] == [len(sentence) - 1 for sentence in sentences]
    assert np.load(packed.folder / job.VALIDATION_INDEX_FILE)[0, 0, 1] == 24
    assert json.loads((packed.folder / job.REFERENCES_FILE).read_text()) == [long[1], short[1]]


def test_batches_keep_their_tokens_and_hold_each_sentence_once():
    lengths = np.random.default_rng(0).integers(1, 40, 500)

    first, second = (token_batches(lengths, 200, np.random.default_rng(seed)) for seed in (1, 2))

    assert max(len(batch) * lengths[batch].max() for batch in first) <= 200
    assert sorted(np.concatenate(first)) == list(range(500))
    assert len(first) == len(second) < 1.2 * lengths.sum() / 200
    assert first[0].tolist() != second[0].tolist()


def test_no_message_of_the_catalogues_is_in_both_splits():
    try:
        text = catalogues.catalogue_text(("de", "en"))
    except InputError as too_few:
        pytest.skip(str(too_few))

    assert len(text.validation) == 500
    assert {english for _, english in text.training}.isdisjoint(english for _, english in text.validation)


def test_a_computer_without_catalogues_is_told_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setattr(catalogues, "LOCALE_FOLDER", tmp_path)
    (tmp_path / "de/LC_MESSAGES").mkdir(parents=True)
    (tmp_path / "de/LC_MESSAGES/broken.mo").write_bytes(b"?")

    with pytest.raises(InputError, match="holds 0 translated sentences"):
        catalogues.catalogue_text(EN_DE)
