"""What the harness does for a language model: it warms the engine up, and says what it saw of the streams."""

import resource
import time
from pathlib import Path

from vgpubench.kinds.common.runner.harness import BaseHarness
from vgpubench.kinds.llm.runner.engine import Endpoint
from vgpubench.kinds.llm.runner.job import PROMPTS_FILE, UNIQUE_TOKENS, LlmJob, Prompt, Prompts, StreamCounts
from vgpubench.kinds.llm.runner.pipeline import Counters, Pipeline
from vgpubench.kinds.llm.runner.requests import Requests
from vgpubench.kinds.llm.runner.stream import BOS_TOKENS
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import JobOutcome, Load

PROMPT_CACHE = "prompt-cache"
"""The name of the check that no cache shortened the work."""


class Harness(BaseHarness):
    """Sends one job's prompts to an engine."""

    def __init__(self, job: LlmJob, endpoint: Endpoint) -> None:
        _allow_many_connections()
        self._job = job
        self._prompts = Prompts.model_validate_json(Path(job.prompts_folder, PROMPTS_FILE).read_bytes())
        options: dict[str, object] = {"model": endpoint.model_name}
        if job.engine is not None:
            options |= job.engine.request_options
        self._requests = Requests(self._prompts, options, first_serial=endpoint.earlier_requests)
        library_size = job.library_size or len(self._prompts.library)
        self._pipeline = Pipeline(job, self._requests, library_size, endpoint.port)
        self._greedy_texts: list[str] = []
        self._warm_up_s = 0.0
        super().__init__(job.loadgen, library_size, self._pipeline)

    def warm_up(self) -> float:
        job = self._job
        if job.sends_greedy_prompts:
            self._greedy_texts = [self._continuation(prompt) for prompt in self._prompts.greedy]

        # An engine ends its sequences in waves. A rate needs a whole wave, and is taken up to the last reply.
        needs_rate = job.loadgen.mode == "offline" and job.loadgen.qps is None
        self._warm_up_s = self.fill(job.warmup_s, least_samples=job.serving.sequences if needs_rate else 1)
        counters = self._pipeline.counters
        return counters.untimed_replies / (counters.last_untimed_reply - counters.loaded_from)

    def overhead_s(self) -> float:
        """The warm-up lasted at least as long as one reply, so it stands in for that."""
        return self._warm_up_s - self._job.warmup_s

    def finish(self) -> JobOutcome:
        """The filler that is in flight is not waited for. An engine drops a request whose connection closes."""
        self._pipeline.close()
        loaded_until = time.time()
        self._pipeline.raise_if_failed()

        counters = self._pipeline.counters
        if counters.cached_tokens is None and self._job.engine and self._job.engine.omits_zero_cached_tokens:
            counters.cached_tokens = 0
        settings = self._job.loadgen
        load = Load(
            loaded_from=counters.loaded_from + time.time() - time.monotonic(),
            loaded_until=loaded_until,
            timed_s=counters.last_timed_reply - counters.first_query,
            longest_idle_s=counters.longest_idle_s,
            poisson_qps=settings.qps if settings.mode == "server" else None,
        )
        counts = StreamCounts(
            requests=counters.timed_requests,
            input_tokens=counters.input_tokens,
            output_tokens=counters.output_tokens,
            cached_tokens=counters.cached_tokens,
            greedy_texts=tuple(self._greedy_texts),
            untimed_requests=counters.sent_requests - counters.timed_requests,
        )
        whole = Check(name="requests", outcome="pass", detail=f"all {counts.requests} timed streams were whole")
        checks = (whole, prompt_cache_check(counters, self._prompts.shared_prefix_tokens))
        return JobOutcome(checks=checks, load=load, details=counts)

    def _continuation(self, prompt: Prompt) -> str:
        """Asked of an engine that does nothing else, because the other sequences in a batch can change it."""
        stream = self._pipeline.send_untimed(self._requests.unchanged(prompt))
        self.wait_until(self._pipeline.is_idle)
        return "".join(stream.texts)


def prompt_cache_check(counters: Counters, shared_prefix_tokens: int) -> Check:
    """That no timed request had more than the shared prefix taken from the engine's cache.

    A request may match an earlier one in all but the last of its unique tokens. An engine that caches whole blocks
    rounds down, so its block size needs no allowance.
    """
    if counters.cached_tokens is None:
        why = "the engine does not say how many tokens it took from its cache; each prompt was unique"
        return Check(name=PROMPT_CACHE, outcome="unverified", detail=why)
    allowed = BOS_TOKENS + shared_prefix_tokens + UNIQUE_TOKENS - 1
    most = counters.most_cached_tokens
    too_many = f"the engine took {most} tokens of a prompt from its cache, and only {shared_prefix_tokens} are shared"
    detail = f"at most {most} tokens of a prompt came from the engine's cache"
    return Check.that(PROMPT_CACHE, most <= allowed, too_many, detail)


def _allow_many_connections() -> None:
    """Each request in flight has a connection, and the usual limit is 1,024 open files."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
