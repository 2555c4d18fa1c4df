"""What the record of an LLM job holds beside the fields that all kinds share."""

from vgpubench.kinds.common.serving.details import ServingDetails
from vgpubench.kinds.llm.runner.job import Serving, StreamCounts
from vgpubench.schema.loadgen import TokenBounds
from vgpubench.schema.records import JobRecord


class LlmDetails(ServingDetails[Serving]):
    """How an LLM job was run, and what LoadGen and the harness found. An imported job has only LoadGen's part."""

    logged_bounds: TokenBounds | None = None
    """An imported Server job has no `settings`, and these are the bounds that its logs state."""
    engine: str | None = None
    counts: StreamCounts | None = None

    @property
    def queries(self) -> int:
        assert self.counts is not None
        return self.counts.requests

    @property
    def latencies_ms(self) -> dict[str, float]:
        """The first token's times, or those of the later tokens where these are nearer to their own bound.

        The later tokens' times are scaled to the first token's bound. So one search keeps both bounds.
        """
        assert self.loadgen is not None and self.settings is not None
        assert self.settings.ttft_bound_ms is not None and self.settings.tpot_bound_ms is not None
        scale = self.settings.ttft_bound_ms / self.settings.tpot_bound_ms
        tpot_ms = self.loadgen.tpot_ms
        return {name: max(ttft_ms, scale * tpot_ms.get(name, 0)) for name, ttft_ms in self.loadgen.ttft_ms.items()}


def details_of(job: JobRecord) -> LlmDetails:
    return LlmDetails.model_validate(job.details)
