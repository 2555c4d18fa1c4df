"""The moves and limits of the search over concurrent sequences and batched tokens. Pure."""

from dataclasses import dataclass

from vgpubench.kinds.common.serving.serving_search import ServingSearch
from vgpubench.kinds.llm.runner.job import Serving

MAX_SEQUENCES = 2048
_MIN_BATCHED_TOKENS = 64
_MAX_BATCHED_TOKENS = 32_768

_SEQUENCES = "number of sequences"
_BATCHED_TOKENS = "number of batched tokens"


@dataclass(frozen=True)
class EngineSearch(ServingSearch[Serving]):
    """The search for an engine's best settings in one tenant. Each move doubles or halves one of them."""

    sequences_that_fit: int | None = None
    """Of the longest length. The search may go to the next step beyond, as most sequences are shorter."""

    def one_move_from(self, serving: Serving) -> list[Serving]:
        return [
            self._changed(serving, sequences=serving.sequences * 2),
            self._changed(serving, sequences=serving.sequences // 2),
            self._changed(serving, batched_tokens=serving.batched_tokens * 2),
            self._changed(serving, batched_tokens=serving.batched_tokens // 2),
        ]

    def much_smaller_than(self, serving: Serving) -> Serving:
        sequences = max(serving.sequences // 4, 1)
        batched_tokens = max(serving.batched_tokens // 4, _MIN_BATCHED_TOKENS)
        return self._changed(serving, sequences=sequences, batched_tokens=batched_tokens)

    def is_allowed(self, serving: Serving) -> bool:
        fewest_tokens = max(_MIN_BATCHED_TOKENS, serving.sequences)
        is_within_limits = {
            "sequences": 1 <= serving.sequences <= self._most_sequences,
            "batched_tokens": fewest_tokens <= serving.batched_tokens <= _MAX_BATCHED_TOKENS,
        }
        return all(is_within or key in self.fixed for key, is_within in is_within_limits.items())

    def searched_values(self, serving: Serving) -> dict[str, int]:
        return {_SEQUENCES: serving.sequences, _BATCHED_TOKENS: serving.batched_tokens}

    def can_rise(self, serving: Serving) -> dict[str, bool]:
        is_below_the_memory = self.sequences_that_fit is None or serving.sequences < self.sequences_that_fit
        return {_SEQUENCES: is_below_the_memory, _BATCHED_TOKENS: True}

    @property
    def _most_sequences(self) -> int:
        if self.sequences_that_fit is None:
            return MAX_SEQUENCES
        return min(2 * self.sequences_that_fit, MAX_SEQUENCES)

    def _changed(self, serving: Serving, **changes: int) -> Serving:
        return serving.model_copy(update={key: value for key, value in changes.items() if key not in self.fixed})
