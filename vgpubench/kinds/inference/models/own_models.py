"""Opens a user's own model, wherever its workload says that it is, and fits its samples to it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from vgpubench.kinds.inference.keys import InferenceWorkload
from vgpubench.kinds.inference.models.exported_files import ExportedFile, FindPytorch
from vgpubench.kinds.inference.models.generated import GeneratedSamples
from vgpubench.kinds.inference.models.given import GivenSamples
from vgpubench.kinds.inference.models.hub_models import fetch_hub_model
from vgpubench.kinds.inference.models.model import Model
from vgpubench.kinds.inference.models.model_inputs import ModelInput
from vgpubench.kinds.inference.models.onnx_files import OnnxFile
from vgpubench.kinds.inference.models.own_data import InputNeeds, OwnSamples
from vgpubench.kinds.inference.models.published import Published
from vgpubench.kinds.inference.models.repository_models import RepositoryModel
from vgpubench.kinds.inference.models.shapes import refuse_unknown_inputs
from vgpubench.kinds.inference.sources import parse_hub_model
from vgpubench.progress import Progress
from vgpubench.proxy import Proxy


class OwnModel(Protocol):
    """A user's model before it is prepared: an ONNX file, a `torch.export` file, or a Triton repository's."""

    @property
    def title(self) -> str:
        """What messages call it."""

    @property
    def folder(self) -> Path:
        """Where its tokenizer and its settings may be."""

    @property
    def inputs(self) -> Sequence[ModelInput]: ...

    @property
    def positions(self) -> int | None:
        """The longest sequence that it takes, if its file tells."""

    def model(self, samples: OwnSamples) -> Model:
        """The model to serve, with inputs that take these samples."""


def open_own_model(
    workload: InferenceWorkload, find_pytorch: FindPytorch, progress: Progress, proxy: Proxy
) -> OwnModel:
    if workload.torch_export is not None:
        return ExportedFile(workload.torch_export, find_pytorch)
    if workload.triton_model is not None:
        return RepositoryModel(workload.triton_model)
    if workload.hub is not None:
        return OnnxFile(fetch_hub_model(parse_hub_model(workload.hub), progress, proxy), title=workload.hub)
    assert workload.onnx is not None, "a model that is not built in has one of the four keys"
    return OnnxFile(workload.onnx, title=str(workload.onnx))


def own_samples(workload: InferenceWorkload, model: OwnModel, data: Path | None) -> OwnSamples:
    """The samples in the file `data`, or without one, generated ones."""
    stated_shapes = workload.shapes or {}
    refuse_unknown_inputs(model.title, stated_shapes, [each.name for each in model.inputs])
    needs = InputNeeds(
        model_title=model.title,
        inputs=model.inputs,
        stated_shapes=stated_shapes,
        published=Published(model.folder, workload.tokenizer),
        max_tokens=workload.max_tokens,
        positions=model.positions,
    )
    return GeneratedSamples(needs) if data is None else GivenSamples(data, needs)
