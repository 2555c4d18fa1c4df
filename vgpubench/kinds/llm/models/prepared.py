"""Prepares an LLM workload for tenants: its model as its engine loads it, and its prompts."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from vgpubench.cache import cached, file_digest
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.datasets import named_data
from vgpubench.kinds.llm.install.llama_cpp import installed_llama_cpp
from vgpubench.kinds.llm.keys import LLAMA_CPP, SERVING_KEYS, LlmPoint, OwnEngine
from vgpubench.kinds.llm.models.checkpoint import SECTION
from vgpubench.kinds.llm.models.choices import engine_name, memory_need, open_checkpoint, precision_of
from vgpubench.kinds.llm.models.datasets import exchanges_of
from vgpubench.kinds.llm.models.fit import Fit, MemoryNeed
from vgpubench.kinds.llm.models.prompts import PromptMaker, check_lengths
from vgpubench.kinds.llm.models.to_gguf import as_gguf, check_convertible
from vgpubench.kinds.llm.models.vocabulary import Vocabulary
from vgpubench.kinds.llm.runner.job import PROMPTS_FILE, Prompts
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.schema.records import WorkloadInfo
from vgpubench.spec.lab import Lab, hardware_of
from vgpubench.spec.scenario import Scenario


@dataclass(frozen=True)
class PreparedLlm:
    """One point of a workload, with all the files that a tenant needs to serve it."""

    point: LlmPoint
    info: WorkloadInfo
    engine: str
    """Its name, which records give as their provider."""
    own_engine: OwnEngine | None
    """None for vllm and llama.cpp."""
    engine_folder: Path | None
    """The cache entry with the engine, if vgpubench installs it."""
    image: str | None
    """The image that holds the engine. None on this computer, and for llama.cpp."""
    model_folder: Path
    gguf_name: str | None
    """The GGUF file in `model_folder`. None if that has the hub's layout."""
    is_quantized: bool
    """Whether the checkpoint itself decides the precision."""
    banned_token_ids: tuple[int, ...]
    """The tokens that the engine must not write. llama.cpp fails a request whose reply has half a character."""
    prompts_folder: Path
    mean_input_tokens: float
    output_lengths: tuple[int, ...]
    """Of each prompt's reply, in the library's order."""
    context_tokens: int
    """The most tokens in one sequence, which is the context that the engine is given."""
    memory: MemoryNeed
    """For sequences of that length."""

    @property
    def mean_output_tokens(self) -> float:
        return fmean(self.output_lengths)

    def fit(self, tenant: ReadyTenant) -> Fit:
        """How many of the longest sequences the tenant's memory holds beside the weights, and why."""
        if not tenant.on_gpu:
            return self.memory.on_cpu(tenant.info.memory_gb)
        device = tenant.info.device
        if device is None or not device.memory_mib:
            return self.memory.on_gpu(None)
        return self.memory.on_gpu(device.memory_mib * 2**20, bool(device.virtual), tenant.info.sharing)

    def sequences_that_fit(self, tenant: ReadyTenant) -> int | None:
        """0 if the model does not fit, and None if that is not known. `fit` also says why."""
        return self.fit(tenant).sequences

    @property
    def unused_serving_keys(self) -> tuple[str, ...]:
        """The serving settings that the user's command has no placeholder for. Tuning them would change nothing."""
        if self.own_engine is None:
            return ()
        command = " ".join(self.own_engine.command)
        return tuple(key for key in SERVING_KEYS if f"{{{key}}}" not in command)


class Preparer:
    """Prepares points, and lets scenarios with the same workload share the result. Models are cached on disk."""

    def __init__(self, lab: Lab, progress: Progress) -> None:
        self._lab = lab
        self._progress = progress
        self._by_key: dict[str, PreparedLlm] = {}

    def of(self, point: LlmPoint, scenario: Scenario) -> PreparedLlm:
        """The prepared point. Raises `InputError` for a fault in its model, its lengths or its data set."""
        key = fingerprint(point, hardware_of(scenario, self._lab), scenario.gpu, scenario.uses_containers)
        if key not in self._by_key:
            self._by_key[key] = self._prepare(point, scenario)
        return self._by_key[key]

    def fetch(self, point: LlmPoint, scenario: Scenario) -> None:
        """Put into the cache what the point would download: its model, and llama.cpp if that serves it."""
        open_checkpoint(point.workload, self._progress, self._lab.download_proxy).files()
        if self._engine(point, scenario) == LLAMA_CPP:
            installed_llama_cpp(self._progress, self._lab.download_proxy)

    def describe(self, point: LlmPoint, scenario: Scenario) -> str:
        """One line on the model, precision, prompts and engine that the point would run with. It fetches nothing.

        Raises `InputError` for a fault in a model or a data set that is on this computer.
        """
        if point.workload.hub_name is None:
            open_checkpoint(point.workload, self._progress, self._lab.download_proxy)
        exchanges_of(point, self._lab)

        engine = self._engine(point, scenario)
        precision = point.values.get("precision")
        if precision is None:
            is_converted = engine == LLAMA_CPP and not point.workload.is_gguf
            precision = "q8_0" if is_converted else "its own precision"
        prompts = named_data(point, self._lab.datasets) or "synthetic prompts"
        return f"{point.workload.source} in {precision}; {prompts}; engine {engine_name(engine)}"

    def _engine(self, point: LlmPoint, scenario: Scenario) -> str | OwnEngine:
        return point.workload.engine_on(hardware_of(scenario, self._lab))

    def _prepare(self, point: LlmPoint, scenario: Scenario) -> PreparedLlm:
        engine = self._engine(point, scenario)
        checkpoint = open_checkpoint(point.workload, self._progress, self._lab.download_proxy)
        check_lengths(point.workload, checkpoint.config.longest_context)
        precision = precision_of(point, engine, checkpoint, scenario.board)
        dataset = named_data(point, self._lab.datasets)
        exchanges = exchanges_of(point, self._lab)  # its faults show before the long download
        is_converted = engine == LLAMA_CPP and not point.workload.is_gguf
        if is_converted:
            check_convertible(checkpoint)

        files = checkpoint.files()
        vocabulary = Vocabulary(files.tokenizer, checkpoint.config.vocab_size, checkpoint.title)
        maker = PromptMaker(point.workload, vocabulary, checkpoint.config.longest_context)
        if dataset is None or exchanges is None:
            prompts = maker.synthetic()
        else:
            prompts = maker.from_dataset(exchanges, dataset, self._progress)
        if is_converted:
            files = as_gguf(checkpoint, precision, self._progress)
        prompts_folder = _stored(prompts)
        prompts_digest = file_digest(prompts_folder / PROMPTS_FILE)
        context_tokens = max(
            len(prompt.token_ids) + prompt.output_tokens for prompt in prompts.library + prompts.greedy
        )

        engine_folder = None
        if engine == LLAMA_CPP:
            engine_folder = installed_llama_cpp(self._progress, self._lab.download_proxy)
        return PreparedLlm(
            point=point,
            info=point.info(
                precision=precision,
                weights=files.digest,
                dataset="synthetic" if dataset is None else f"{dataset.name} ({prompts_digest[:8]})",
                synthetic=dataset is None,
            ),
            engine=engine_name(engine),
            own_engine=engine if isinstance(engine, OwnEngine) else None,
            engine_folder=engine_folder,
            image=self._image(engine) if scenario.uses_containers else None,
            model_folder=files.folder,
            gguf_name=files.gguf_name,
            is_quantized=checkpoint.fixed_precision is not None,
            banned_token_ids=vocabulary.fragment_token_ids() if engine == LLAMA_CPP else (),
            prompts_folder=prompts_folder,
            mean_input_tokens=fmean(len(prompt.token_ids) for prompt in prompts.library),
            output_lengths=tuple(prompt.output_tokens for prompt in prompts.library),
            context_tokens=context_tokens,
            memory=memory_need(checkpoint, precision, context_tokens),
        )

    def _image(self, engine: str | OwnEngine) -> str | None:
        if isinstance(engine, OwnEngine):
            return engine.image
        return None if engine == LLAMA_CPP else self._lab.llm.vllm_image


def _stored(prompts: Prompts) -> Path:
    """The cache entry that holds these prompts."""
    text = prompts.model_dump_json()

    def build(entry: Path) -> None:
        (entry / PROMPTS_FILE).write_text(text, encoding="utf-8")

    return cached(SECTION, f"prompts-{fingerprint(text)}", build)
