"""What the LLM runner is asked to do, and what it says of the run."""

from pydantic import JsonValue

from vgpubench.schema.base import Frozen
from vgpubench.schema.loadgen import LoadGenSettings

RUNNER = "vgpubench.kinds.llm.runner.runner"
"""The module that an LLM `Job` names."""

PROMPTS_FILE = "prompts.json"
"""In a folder of prompts: a `Prompts`."""
UNIQUE_TOKENS = 4
"""How many of a prompt's tokens are replaced in each request, so that no cache has seen it."""
PORT = "{port}"
"""In an engine's command, it stands for the loopback port that the runner has chosen."""


class Prompt(Frozen):
    """One of LoadGen's samples."""

    token_ids: tuple[int, ...]
    output_tokens: int
    """Exactly this many are asked for."""


class Prompts(Frozen):
    """All that a tenant sends to its engine."""

    library: tuple[Prompt, ...]
    shared_prefix_tokens: int = 0
    """How many tokens at the start are the same in all prompts, and may come from the engine's cache."""
    plain_token_ids: tuple[int, ...]
    """Ordinary tokens. In each request some replace the first tokens after the shared prefix, to make it unique."""
    greedy: tuple[Prompt, ...]
    """A few prompts in plain language. Their greedy continuations show that the right model answers."""


class Serving(Frozen):
    """The settings that tuning chooses for a tenant."""

    sequences: int
    """The most sequences that the engine works on at once."""
    batched_tokens: int
    """The most tokens in one of the engine's steps."""

    def __str__(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self)


class EngineLaunch(Frozen):
    """How to start an engine in a tenant."""

    name: str
    """Such as `vllm`, `llama.cpp`, or the name of the user's command."""
    command: tuple[str, ...]
    environment: dict[str, str] = {}
    request_options: dict[str, JsonValue] = {}
    """Further keys of each request, such as llama.cpp's `cache_prompt`."""
    omits_zero_cached_tokens: bool = False
    """Whether a reply that does not say how many tokens came from the cache means that none did."""
    versions: dict[str, str] = {}
    """Of the engine, as far as the controller knows them."""


class LlmJob(Frozen):
    """One tenant's engine, prompts and traffic."""

    engine: EngineLaunch | None
    """None for the costless server, which streams tokens at once and so shows the harness's ceiling."""
    prompts_folder: str
    library_size: int | None = None
    """How many of the prompts, from the first on, LoadGen draws from. Default: all."""
    on_gpu: bool
    serving: Serving
    loadgen: LoadGenSettings
    """Its rates count requests, and it has the bounds on the first token and on each later one."""
    warmup_s: float
    """The least time for which filler is sent before the timed run."""
    stall_s: float
    """How long the engine may owe a token before the job fails."""
    restart: bool
    """The job gets an engine that serves no other, even one of the same command."""
    sends_greedy_prompts: bool = False


class StreamCounts(Frozen):
    """What the harness saw of LoadGen's queries."""

    requests: int
    input_tokens: int
    output_tokens: int
    """As the engine counted them, not by the chunks that carried them."""
    cached_tokens: int | None
    """The input tokens that the engine took from its cache. None if it does not say."""
    greedy_texts: tuple[str, ...] = ()
    """The continuation of each greedy prompt."""
    untimed_requests: int = 0
    """The filler and the greedy prompts that were sent besides."""
