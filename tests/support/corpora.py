"""Tiny data sets that a model can learn in seconds."""

import random
from pathlib import Path

from PIL import Image

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}
WORDS = {"one": "Eins", "two": "Zwei", "three": "Drei", "four": "Vier", "five": "Fünf", "six": "Sechs"}

COLOUR_CLASSIFIER = {
    "model": "resnet8",
    "modes": "time-to-quality",
    "dataset": "colours",
    "target": 100,
    "optimizer": "sgd",
    "warmup": 0,
    "input_size": 8,
    "batch_size": 4,
    "threads": 1,
}
COUNTING_TRANSLATOR = {
    "model": "transformer-small",
    "modes": "time-to-quality",
    "dataset": "numbers",
    "target": 40,
    "learning_rate": 0.002,
    "warmup": "20 steps",
    "layers": 1,
    "input_size": 8,
    "batch_tokens": 128,
    "threads": 1,
}


def colours(folder=Path("colours"), splits=(("train", 32), ("val", 5))):
    """JPEGs of three colours. The 15 for validation cannot be shared equally between two ranks."""
    for split, count in splits:
        for name, colour in COLOURS.items():
            (folder / split / name).mkdir(parents=True)
            for number in range(count):
                shade = tuple(channel + number for channel in colour)
                Image.new("RGB", (40, 30), shade).save(folder / split / name / f"{number}.jpg")
    return folder


def numbers(folder=Path("numbers")):
    """Rows of English numbers, with the same in German. The references differ from the training text in their case."""
    draw = random.Random(0)
    folder.mkdir()
    for split, count in (("train", 1000), ("val", 21)):
        rows = [draw.sample(list(WORDS), draw.randint(4, 6)) for _ in range(count)]
        german = "".join(" ".join(WORDS[word] for word in row) + "\n" for row in rows)
        (folder / f"{split}.en").write_text("".join(" ".join(row) + "\n" for row in rows), encoding="utf-8")
        (folder / f"{split}.de").write_text(german.replace("Eins", "eins") if split == "val" else german, "utf-8")
    return folder
