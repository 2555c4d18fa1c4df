"""The types of those training keys that people spell in several ways."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from vgpubench.kinds.training.runner.job import NcclAlgorithm, NcclProtocol, OptimizerName, ScheduleName
from vgpubench.spec.fields import beside_the_file, choose, one_of, with_unit

SYNTHETIC = "synthetic"
MNIST = "mnist-5k"
GETTEXT = "gettext"
LAB_DATA = ("imagenet", "imagenet_splits", "wmt")
"""The keys of the lab's `datasets` that training can use."""
IMAGE_DATA = (MNIST, "imagenet", "imagenet_splits")
TEXT_DATA = (GETTEXT, "wmt")

_WARMUP = re.compile(r"(?P<length>[0-9][0-9_]*(\.[0-9]+)?) *(?P<unit>epoch|step)?s?", re.IGNORECASE)


def _data_name(text: str, info: ValidationInfo) -> str:
    """One of the names above, or else a path."""
    for name in (SYNTHETIC, *IMAGE_DATA, *TEXT_DATA):
        if text.lower() == name:
            return name
    return str(beside_the_file(Path(text), info))


def _warmup(value: Any) -> str:
    """Such as `2 epochs` or `4000 steps`."""
    match = _WARMUP.fullmatch(str(value).strip())
    if match is None:
        raise ValueError(f"{value!r} is no warm-up. Write it as in `2 epochs` or `4000 steps`.")
    unit = (match["unit"] or "epoch").lower()
    return f"{float(match['length']):.10g} {unit}s"


def _languages(value: Any) -> str:
    """Such as `en-de`, also from a list of the two."""
    text = "-".join(map(str, value)) if isinstance(value, list) else str(value).strip()
    match = re.fullmatch(r"([a-z]{2,3}) *[-_, ] *([a-z]{2,3})", text.lower())
    if match is None or match[1] == match[2]:
        raise ValueError(f"{text!r} is no pair of languages. Write it as in `en-de`.")
    return f"{match[1]}-{match[2]}"


def own_spelling(model: str, models: tuple[str, ...]) -> str:
    """The one of these models that the text spells, or else the text."""
    with suppress(ValueError):
        return choose(model, models)
    return model


DataName = Annotated[str, Field(min_length=1), AfterValidator(_data_name)]
Languages = Annotated[str, BeforeValidator(_languages)]
Warmup = Annotated[str, BeforeValidator(_warmup)]
Percent = Annotated[float, Field(ge=0, le=100), with_unit("%")]
OptimizerKey = Annotated[str, one_of(get_args(OptimizerName))]
ScheduleKey = Annotated[
    str, one_of(get_args(ScheduleName), {"poly": "polynomial", "inversesqrt": "inverse-square-root"})
]
NcclAlgorithmKey = Annotated[str, one_of(get_args(NcclAlgorithm))]
NcclProtocolKey = Annotated[str, one_of(get_args(NcclProtocol))]
