"""The keys of an LLM workload."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

from vgpubench.kinds.common.serving.keys import ServedWorkload
from vgpubench.kinds.llm.runner.job import PORT, UNIQUE_TOKENS
from vgpubench.schema.records import Hardware
from vgpubench.spec.fields import Section, beside_the_file, choose, duration_in, one_of
from vgpubench.spec.lab import Lab
from vgpubench.spec.lab_fields import ImageName
from vgpubench.spec.parsing import Located
from vgpubench.spec.points import Point
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import DatasetName, Modes, Sweep, file_key

VLLM = "vllm"
LLAMA_CPP = "llama.cpp"
PRECISIONS = ("bf16", "fp16", "fp8", "q8_0", "fp32")
ENGINE_PRECISIONS = {VLLM: ("bf16", "fp16", "fp8", "fp32"), LLAMA_CPP: ("q8_0", "fp16", "bf16", "fp32")}
SERVING_KEYS = ("sequences", "batched_tokens")
MAX_TOKENS = 131_072
ASSUMED_TOKENS = 512
"""In estimates, for a length that comes from a data set. To count its tokens would take the model's tokenizer."""
PLACEHOLDERS = ("model", "port", "sequences", "batched_tokens", "context")
"""What is filled in between braces in the command of the user's own engine."""

_MLPERF_TTFT_MS = 2000.0
_MLPERF_TPOT_MS = 100.0
"""The bounds of MLPerf's Llama 3.1 8B."""
_OWN_KEYS = ("source", "engine", "input_tokens", "output_tokens", "shared_prefix_tokens", "ttft_ms", "tpot_ms")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_-]+)\}")
_ASSIGNMENT = re.compile(r"\w+=")
_SHELL_OPERATORS = frozenset(("|", "||", "&", "&&", ";", ">", ">>", "<", "2>&1"))
_RANGE = re.compile(r"([0-9]+)\s*(?:-|–|\.\.|to)\s*([0-9]+)")


class TokenRange(NamedTuple):
    """The lengths of prompts or of replies. Each length within it is equally likely."""

    shortest: int
    longest: int

    def __str__(self) -> str:
        return str(self.shortest) if self.shortest == self.longest else f"{self.shortest}-{self.longest}"


def _token_range(written: Any) -> TokenRange:
    """The range in a number, in text such as `16-64`, or in a list of its two ends."""
    text = "-".join(map(str, written)) if isinstance(written, list | tuple) else str(written).strip()
    ends = _RANGE.fullmatch(f"{text}-{text}" if text.isdigit() else text)
    if ends is None:
        raise ValueError(f"{written!r} is not a number of tokens or a range, such as 128 or 64-256.")
    lengths = TokenRange(int(ends[1]), int(ends[2]))
    if not 1 <= lengths.shortest <= lengths.longest <= MAX_TOKENS:
        raise ValueError(f"lengths go from 1 to {MAX_TOKENS:,} tokens, the shortest first, and {text} does not.")
    return lengths


Lengths = Annotated[
    TokenRange, BeforeValidator(_token_range, json_schema_input_type=int | str | list[int]), PlainSerializer(str)
]
Milliseconds = Annotated[float, duration_in("ms"), Field(gt=0, le=600_000)]


def _words(written: Any) -> Any:
    """A command's words. One that is written as a string is split as a shell would, though no shell runs it."""
    if isinstance(written, list | tuple):
        return [str(word) if type(word) in (int, float) else word for word in written]
    if not isinstance(written, str):
        return written
    try:
        words = shlex.split(written.replace("\\\n", ""))
    except ValueError as error:
        raise ValueError(f"the command cannot be split into words: {str(error).lower()}.") from error
    if _SHELL_OPERATORS.intersection(words) or (words and _ASSIGNMENT.match(words[0])):
        raise ValueError("no shell runs the command. Write `env NAME=value ...` or `sh -c '...'` where you need one.")
    return words


def _takes_the_port(command: tuple[str, ...]) -> tuple[str, ...]:
    text = " ".join(command)
    for name in _PLACEHOLDER.findall(text):
        if name not in PLACEHOLDERS:
            known = ", ".join(f"{{{placeholder}}}" for placeholder in PLACEHOLDERS)
            raise ValueError(f"{{{name}}} is not filled in. These are: {known}.")
    if PORT not in text:
        raise ValueError(f"the command must say where its port goes, as in `--port {PORT}`.")
    return command


Command = Annotated[
    tuple[str, ...],
    BeforeValidator(_words, json_schema_input_type=str | list[str | int | float]),
    Field(min_length=1),
    AfterValidator(_takes_the_port),
]


class OwnEngine(Section):
    """Any server of the OpenAI streaming API."""

    image: ImageName | None = None
    """With its tag. It needs Python 3.11 or newer, with pip. On this computer, the command runs without it."""
    command: Command
    """`{model}`, `{port}`, `{sequences}`, `{batched_tokens}` and `{context}` are filled in."""


def _engine(written: Any) -> Any:
    if isinstance(written, str):
        try:
            return choose(written, (VLLM, LLAMA_CPP), {"llamacpp": LLAMA_CPP})
        except ValueError as error:
            raise ValueError(f"{error} Any other engine is given as an `image` and a `command`.") from error
    return OwnEngine.model_validate(written)


class LlmWorkload(ServedWorkload):
    """A language model that an engine serves."""

    KIND = "llm"
    MODES = ("offline", "server", "isolation")
    SWEEP_KEYS = ("precision", "dataset", *SERVING_KEYS)

    modes: Modes = ("offline", "server")
    source: str | None = None
    """A language model's hub name, folder or GGUF file, if `model` is only a name for it."""
    engine: Annotated[str | OwnEngine, BeforeValidator(_engine)] | None = None
    """`vllm` on GPUs and `llama.cpp` on CPUs, unless set. Any other is an `image` and a `command`."""
    input_tokens: Lengths | None = None
    """The length of a prompt: a number or a range. Without it, the lengths are those in `dataset`."""
    output_tokens: Lengths | None = None
    """The length of a reply, likewise."""
    shared_prefix_tokens: Annotated[int, Field(ge=1, le=MAX_TOKENS)] | None = None
    """How many of a prompt's first tokens are the same in all, so that the engine may cache them."""
    ttft_ms: Milliseconds = _MLPERF_TTFT_MS
    """The Server bound on the time to the first token."""
    tpot_ms: Milliseconds = _MLPERF_TPOT_MS
    """The Server bound on the time for each later token."""
    sequences: Sweep[Annotated[int, Field(ge=1, le=4096)]] | None = None
    """The most sequences that the engine works on at once."""
    batched_tokens: Sweep[Annotated[int, Field(ge=16, le=MAX_TOKENS)]] | None = None
    """The most tokens in one of the engine's steps."""
    precision: Sweep[Annotated[str, one_of(PRECISIONS)]] | None = None
    dataset: Sweep[DatasetName] | None = None

    @classmethod
    def recognises(cls, keys: Mapping[str, Any]) -> bool:
        """Its modes are also those of inference, so it is told by its own keys, or by a model that is no ONNX file."""
        has_own_key = any(keys.get(key) is not None for key in (*_OWN_KEYS, *SERVING_KEYS))
        model = str(keys.get("model", "")).strip()
        is_another_kinds_file = file_key(model) is not None
        is_a_path = model.startswith(("/", "./", "../", "~", "https://")) or model.lower().endswith(".gguf")
        is_a_language_model = is_a_path or bool(_HUB_NAME.match(model))
        return not is_another_kinds_file and (has_own_key or is_a_language_model)

    @classmethod
    def names_a_source(cls, model: str) -> bool:
        return _names_files(model) and file_key(model) is None

    @property
    def hub_name(self) -> str | None:
        """Its repository on the hub. None if its files are on this computer, at `source`."""
        assert self.source is not None
        return None if Path(self.source).is_absolute() else self.source

    @property
    def is_gguf(self) -> bool:
        """Whether its model is one of llama.cpp's files."""
        return self.hub_name is None and str(self.source).lower().endswith(".gguf")

    def engine_on(self, hardware: Hardware) -> str | OwnEngine:
        """What serves it. A rehearsal computes on the CPU, so there llama.cpp stands in for vLLM."""
        if isinstance(self.engine, OwnEngine):
            return self.engine
        if hardware == "rehearsal":
            return LLAMA_CPP
        return self.engine or (VLLM if hardware == "gpu" else LLAMA_CPP)

    @property
    def variant(self) -> str:
        parts = []
        if self.input_tokens:
            parts.append(f"{self.input_tokens} in")
        if self.shared_prefix_tokens:
            parts.append(f"{self.shared_prefix_tokens} shared")
        if self.output_tokens:
            parts.append(f"{self.output_tokens} out")
        if self.ttft_ms != _MLPERF_TTFT_MS:
            parts.append(f"TTFT {self.ttft_ms:g} ms")
        if self.tpot_ms != _MLPERF_TPOT_MS:
            parts.append(f"TPOT {self.tpot_ms:g} ms")
        return ", ".join(parts)

    @classmethod
    def check_scenario(cls, scenario: Scenario) -> None:
        super().check_scenario(scenario)
        if scenario.profiles[0].gpus > 1:
            raise Located(("tenants", 0, "gpus"), "one engine serves on one GPU. Use more tenants.")
        if scenario.rules.name == "mlperf-v1.1":
            raise Located(("ruleset",), "mlperf-v1.1 has no language models, and its Server runs would take days.")
        hardware: Hardware = "cpu" if scenario.on_cpu else "gpu"
        images = set()
        for position, workload in enumerate(scenario.workloads):
            assert isinstance(workload, cls)
            engine = workload.engine_on(hardware)
            _check_engine(engine, workload, scenario, ("workloads", position))
            _check_precision(engine, workload, ("workloads", position, "precision"))
            images.add(engine.image if isinstance(engine, OwnEngine) else engine)
            if scenario.uses_containers and len(images) > 1:
                problem = "a scenario's tenants run one image, so this engine needs a scenario of its own."
                raise Located(("workloads", position, "engine"), problem)

    @classmethod
    def forecast(cls, scenario: Scenario, lab: Lab) -> list[str]:
        # Its libraries are slow to import, and this module is loaded for every scenario of every kind.
        from vgpubench.kinds.llm.models.forecast import fit_lines

        return fit_lines(scenario, lab)

    @field_validator("modes")
    @classmethod
    def _has_no_other_mode(cls, modes: tuple[str, ...]) -> tuple[str, ...]:
        if not set(modes) <= set(cls.MODES):
            raise ValueError("a language model has only the modes offline, server and isolation.")
        return modes

    @model_validator(mode="before")
    @classmethod
    def _model_may_be_its_source(cls, keys: Any, info: ValidationInfo) -> Any:
        """If `model` is a hub name or a path, give that as `source`, and its last part as the model's name."""
        if not isinstance(keys, dict):
            return keys
        model = str(keys.get("model", "")).strip()
        source = keys.get("source")
        if source is not None:
            if _names_files(model):
                raise Located(("source",), "`model` already names the model's files.")
            return keys | {"source": _resolved_source(str(source).strip(), info)}
        if not _names_files(model) and not beside_the_file(Path(model), info).is_dir():
            return keys
        source = _resolved_source(model, info)
        name = re.sub(r"\.gguf$", "", PurePosixPath(source).name, flags=re.IGNORECASE)
        return keys | {"model": name, "source": source}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.source is None:
            example = "such as HuggingFaceTB/SmolLM2-135M-Instruct"
            raise Located(("model",), f"a language model is a hub name, {example}, a folder or a GGUF file.")
        datasets = set(self.dataset or ("synthetic",))
        if datasets & {"imagenet", "squad"}:
            raise Located(("dataset",), "a language model's prompts are a JSONL or ShareGPT file, or `synthetic`.")
        for key in ("input_tokens", "output_tokens"):
            if getattr(self, key) is None and "synthetic" in datasets:
                problem = f"a language model needs `{key}`, or a `dataset` to take lengths from."
                if self.input_tokens is None and self.output_tokens is None:
                    problem += (
                        " Any other model needs an ONNX file, which `optimum-cli export onnx` makes, "
                        "or in a Triton repository a config.pbtxt."
                    )
                raise Located(("model",), problem)
        if self.output_tokens and self.output_tokens.shortest < 2:
            raise Located(("output_tokens",), "the time between tokens takes at least 2 of them.")
        if self.input_tokens and (self.shared_prefix_tokens or 0) + UNIQUE_TOKENS > self.input_tokens.shortest:
            problem = f"a prompt needs {UNIQUE_TOKENS} tokens after any shared prefix, which make it unique."
            raise Located(("input_tokens",), problem)
        return self


WORKLOAD = LlmWorkload
LlmPoint = Point[LlmWorkload]


def _check_engine(engine: str | OwnEngine, workload: LlmWorkload, scenario: Scenario, place: tuple[str, int]) -> None:
    """Refuse an engine that cannot serve the workload on the scenario's tenants."""
    if isinstance(engine, OwnEngine):
        if scenario.uses_containers and engine.image is None:
            raise Located((*place, "engine"), "on lab machines, an engine of your own needs an `image`.")
        for key in SERVING_KEYS:
            if len(workload.sweeps.get(key, ())) > 1 and f"{{{key}}}" not in " ".join(engine.command):
                raise Located((*place, key), f"the command has no {{{key}}}, so a sweep would change nothing.")
    elif engine == LLAMA_CPP:
        if not scenario.on_cpu:
            problem = "vgpubench's llama.cpp is built for CPUs. For GPUs, give an `image` and a `command`."
            raise Located((*place, "engine"), problem)
    elif workload.is_gguf:
        problem = "vllm serves a hub name or a folder. For a GGUF file on GPUs, give an `engine` of your own."
        raise Located((*place, "model"), problem)
    elif scenario.on_cpu and scenario.uses_containers:
        raise Located(
            (*place, "engine"), "vLLM's image needs a GPU. Use llama.cpp, or give an `image` and a `command`."
        )


def _check_precision(engine: str | OwnEngine, workload: LlmWorkload, place: tuple[str, int, str]) -> None:
    precisions = workload.precision or ()
    if isinstance(engine, OwnEngine):
        if len(precisions) > 1:
            raise Located(place, "your command decides the precision, so this can only say which one that is.")
        return
    for precision in precisions:
        if precision not in ENGINE_PRECISIONS[engine]:
            raise Located(place, f"{engine} has no {precision}. It has: {', '.join(ENGINE_PRECISIONS[engine])}.")


def _names_files(model: str) -> bool:
    return "/" in model or model.lower().endswith(".gguf")


def _resolved_source(written: str, info: ValidationInfo) -> str:
    """A hub name as it is, or else an absolute path. A folder that exists comes before a hub name."""
    written = written.removeprefix("https://huggingface.co/")
    path = beside_the_file(Path(written), info)
    is_hub_name = _HUB_NAME.fullmatch(written) and not path.exists() and path.suffix.lower() != ".gguf"
    return written if is_hub_name else str(path)
