"""What the record of an LLM job holds beside the fields that all kinds share."""

from vgpubench.kinds.llm.runner.job import Serving, StreamCounts
from vgpubench.schema.base import Frozen
from vgpubench.schema.loadgen import LoadGenResult, LoadGenSettings, TokenBounds
from vgpubench.schema.records import JobRecord


class LlmDetails(Frozen):
    """How an LLM job was run, and what LoadGen and the harness found. An imported job has only LoadGen's part."""

    settings: LoadGenSettings | None = None
    logged_bounds: TokenBounds | None = None
    """An imported Server job has no `settings`, and these are the bounds that its logs state."""
    serving: Serving | None = None
    engine: str | None = None
    loadgen: LoadGenResult | None = None
    counts: StreamCounts | None = None
    rate_limit_qps: float | None = None
    """The upper end of the Server search's bracket, in requests a second."""


def details_of(job: JobRecord) -> LlmDetails:
    return LlmDetails.model_validate(job.details)
