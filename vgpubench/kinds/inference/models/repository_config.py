"""The configurations with which a tenant serves the models of a user's repository, and what it cannot serve. Pure."""

from collections.abc import Sequence

from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.model import RepositoryMetadata
from vgpubench.kinds.inference.models.repository_files import ENSEMBLE, StoredModel

EMBEDDED_BACKENDS = ("onnxruntime", "python")
NVIDIAS_BACKENDS = (
    *EMBEDDED_BACKENDS,
    "tensorrt",
    "pytorch",
    "openvino",
    "dali",
    "fil",
    "identity",
    "repeat",
    "square",
)
"""Those of NVIDIA's default image."""

_THREAD_COUNTS = ("intra_op_thread_count", "inter_op_thread_count")


def tenant_configs(repository: RepositoryMetadata, instances: int, on_gpu: bool, cores: int) -> dict[str, str]:
    """By model, the text of its `config.pbtxt` in a tenant. `instances` applies only to a model that calls no other."""
    texts = {}
    for name, published in repository.configs.items():
        config = text_format.Parse(published, ModelConfig())
        config.ClearField("response_cache")  # the samples recur, so it would answer them all
        if not config.HasField("ensemble_scheduling"):
            _place_instances(config, instances if repository.instances is None else None, on_gpu)
        if config.backend == "onnxruntime":
            _limit_threads(config, cores)
        texts[name] = text_format.MessageToString(config, as_utf8=False, use_short_repeated_primitives=True)
    return texts


def _place_instances(config: ModelConfig, count: int | None, on_gpu: bool) -> None:
    """A tenant sees one GPU or none, whichever the configuration was written for."""
    if not config.instance_group:
        config.instance_group.add(count=1)
    if count is not None:
        if on_gpu:  # of groups on both devices, the one on the GPU is kept
            config.instance_group.sort(key=lambda group: group.kind == ModelInstanceGroup.KIND_CPU)
        del config.instance_group[1:]
        config.instance_group[0].count = count
    for group in config.instance_group:
        group.ClearField("gpus")
        if not on_gpu:
            group.kind = ModelInstanceGroup.KIND_CPU


def _limit_threads(config: ModelConfig, cores: int) -> None:
    """By itself ONNX Runtime would start a thread for each of the machine's cores, and not only the tenant's."""
    instances = sum(group.count or 1 for group in config.instance_group)
    for name, threads in zip(_THREAD_COUNTS, (max(cores // instances, 1), 1), strict=True):
        if name not in config.parameters or config.parameters[name].string_value == "0":
            config.parameters[name].string_value = str(threads)


def refuse_what_cannot_be_served(models: Sequence[StoredModel], on_gpu: bool, backends: Sequence[str] | None) -> None:
    """`backends` are those of the tenants' Triton, or None if they are not known."""
    computing = [model for model in models if model.backend != ENSEMBLE]
    for model in models:
        is_called_by_us = model is models[0] or models[0].backend == ENSEMBLE
        if model.config.HasField("sequence_batching") and is_called_by_us:
            problem = "`sequence_batching` needs requests that belong together, and LoadGen's are independent"
            raise InputError(f"{model.config_file}: {problem}. Measure a model that keeps no state.")
        if model.config.model_transaction_policy.decoupled and is_called_by_us:
            problem = "a `decoupled` model may give a request any number of replies, and LoadGen needs one"
            raise InputError(f"{model.config_file}: {problem}. For a language model, give an `engine` of your own.")
    for model in computing:
        _check_backend(model, on_gpu, backends)
    if on_gpu and all(map(_stays_on_cpu, computing)):
        raise InputError(
            f"{computing[0].config_file}: every `instance_group` is KIND_CPU, which would leave the GPU idle. "
            "Make one KIND_GPU, or use tenants with `profile: cpu`."
        )


def _check_backend(model: StoredModel, on_gpu: bool, backends: Sequence[str] | None) -> None:
    if model.backend == "tensorrt" and not on_gpu:
        raise InputError(f"{model.folder} is a TensorRT plan, which needs a GPU, and these tenants serve on the CPU.")
    brings_its_own = any(file.name == f"libtriton_{model.backend}.so" for file in model.files())
    if backends is None or model.backend in backends or brings_its_own:
        return
    if backends == EMBEDDED_BACKENDS:
        mend = "List this computer under the lab's `bare_metal`, which serves in a Triton image."
    else:
        mend = "Set the lab's `container.triton_image` and `container.triton_tag` to an image that has it."
    raise InputError(
        f"{model.folder} needs the backend {model.backend!r}, and the tenants' Triton has {', '.join(backends)}. {mend}"
    )


def _stays_on_cpu(model: StoredModel) -> bool:
    kinds = {group.kind for group in model.config.instance_group}
    return kinds == {ModelInstanceGroup.KIND_CPU}
