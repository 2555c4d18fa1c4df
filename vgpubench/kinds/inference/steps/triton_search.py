"""The moves and limits of the search over batch size, instances and requests in flight. Pure."""

import math
from dataclasses import dataclass

from vgpubench.kinds.common.serving.serving_search import ServingSearch
from vgpubench.kinds.inference.runner.job import Serving

_MAX_BATCH_SIZE = 2048
_MAX_INSTANCES = 8
_MAX_IN_FLIGHT_PER_INSTANCE = 4
MAX_MERGED_IN_FLIGHT = 256
"""The most requests in flight for a model whose dynamic batcher merges them."""

_BATCH_SIZE = "batch size"
_INSTANCES = "number of instances"
_IN_FLIGHT = "number of requests in flight for each instance"


@dataclass(frozen=True)
class TritonSearch(ServingSearch[Serving]):
    """The search for Triton's best settings in one tenant."""

    largest_batch: int | None = None
    """The most that the model takes, if it has a limit."""
    cores: int | None = None
    """On CPUs, where more instances than cores cannot help."""
    merges_requests: bool = False
    """Whether Triton makes batches of the requests in flight. Their number then moves as a batch size does."""

    def one_move_from(self, serving: Serving) -> list[Serving]:
        if self.merges_requests:
            fewer_in_flight = serving.in_flight // 2
            more_in_flight = serving.in_flight * 2
        else:
            fewer_in_flight = serving.in_flight - serving.instances
            more_in_flight = serving.in_flight + serving.instances
        return [
            self._changed(serving, batch_size=serving.batch_size * 2),
            self._changed(serving, batch_size=serving.batch_size // 2),
            self._changed(serving, instances=serving.instances + 1),
            self._changed(serving, instances=serving.instances - 1),
            self._changed(serving, in_flight=fewer_in_flight),
            self._changed(serving, in_flight=more_in_flight),
        ]

    def _changed(self, serving: Serving, **changes: int) -> Serving:
        """Change the settings that are not fixed. Each instance keeps its number of requests in flight."""
        if "instances" in changes and "instances" not in self.fixed:
            in_flight_per_instance = max(serving.in_flight // serving.instances, 1)
            changes["in_flight"] = changes["instances"] * in_flight_per_instance
        free_changes = {key: value for key, value in changes.items() if key not in self.fixed}
        return serving.model_copy(update=free_changes)

    def is_allowed(self, serving: Serving) -> bool:
        max_batch_size = min(self.largest_batch or _MAX_BATCH_SIZE, _MAX_BATCH_SIZE)
        max_instances = self.cores or _MAX_INSTANCES
        max_in_flight = (
            MAX_MERGED_IN_FLIGHT if self.merges_requests else _MAX_IN_FLIGHT_PER_INSTANCE * serving.instances
        )
        is_within_limits = {
            "batch_size": 1 <= serving.batch_size <= max_batch_size,
            "instances": 1 <= serving.instances <= min(max_instances, serving.in_flight),
            "in_flight": serving.instances <= serving.in_flight <= max_in_flight,
        }
        return all(is_within or key in self.fixed for key, is_within in is_within_limits.items())

    def searched_values(self, serving: Serving) -> dict[str, int]:
        values = {_BATCH_SIZE: serving.batch_size, _INSTANCES: serving.instances}
        if "in_flight" not in self.fixed:
            values[_IN_FLIGHT] = serving.in_flight // serving.instances
        return values

    def much_smaller_than(self, serving: Serving) -> Serving:
        return self._changed(serving, batch_size=max(serving.batch_size // 4, 1), instances=1)

    def can_rise(self, serving: Serving) -> dict[str, bool]:
        can_rise = {
            _BATCH_SIZE: 2 * serving.batch_size <= (self.largest_batch or math.inf),
            _INSTANCES: serving.instances < (self.cores or math.inf),
            _IN_FLIGHT: True,
        }
        if "in_flight" in self.fixed:
            can_rise[_INSTANCES] &= serving.instances < serving.in_flight
        return can_rise
