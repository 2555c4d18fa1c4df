"""Small models with random weights, in the layout of the hub's."""

from vgpubench.kinds.inference.models.random_weights import write_bert, write_resnet


def distilbert(folder, width=32, layers=1):
    return write_bert(folder, "distilbert", layers, width, heads=2, vocabulary=100)


def resnet(folder, width=8):
    return write_resnet(folder, depths=[1], width=width, classes=10)


TRANSFORMER = {
    "model": "transformer",
    "modes": "training",
    "layers": 1,
    "input_size": 8,
    "vocabulary": 64,
    "batch_size": 4,
}
