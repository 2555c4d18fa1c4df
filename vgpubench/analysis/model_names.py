"""Relates the names under which MLPerf has published a model to each other, and to ours."""

import re

_TARGET = re.compile(r"-(?P<percent>99(?:\.9)?)(?:\.0)?$")
"""MLPerf ends a model's name with its accuracy target, as in `bert-99.9`."""
_OUR_NAMES = {
    "resnet": "resnet50",
    "resnet-50": "resnet50",
    "resnet50-v1.5": "resnet50",
    "bert-large": "bert",
    "gpt-j": "gptj",
    "llama3_1-8b": "llama3.1-8b",
    "llama3_1-405b": "llama3.1-405b",
    "3dunet": "3d-unet",
}


def plain_name(name: str) -> str:
    """A model's usual name, in lower case and without a target: `resnet50` for `resnet`, and `bert` for `bert-99`."""
    model = _TARGET.sub("", name.lower())
    model = model.removesuffix("-interactive")  # the same model under tighter bounds
    return _OUR_NAMES.get(model, model)


def name_with_target(name: str) -> str:
    """A model's usual name, and its accuracy target if the name has one."""
    target = _TARGET.search(name)
    if target is None:
        return plain_name(name)
    return f"{plain_name(name)}-{target['percent']}"
