"""Gives LoadGen its responses."""

from collections import deque
from collections.abc import Collection, Sequence

import mlperf_loadgen as lg
import numpy as np
from numpy.typing import NDArray

from vgpubench.kinds.inference.runner.library import Array
from vgpubench.schema.loadgen import Answers


class Responder:
    """Tells LoadGen that samples have been answered. For one thread only."""

    def __init__(
        self,
        answers: Answers | None,
        batch_size: int,
        lengths: NDArray[np.int32] | None,
        fixed_outputs: Collection[int] = (),
    ) -> None:
        """`answers` is set in accuracy mode. `lengths` has each sample's number of tokens, if it has any.

        `fixed_outputs` are the positions of the outputs that do not follow that number, such as a pooled embedding.
        """
        self._fixed_outputs = fixed_outputs
        self._answers = answers
        self._lengths = lengths
        self._empty_responses = [lg.QuerySampleResponse(0, 0, 0) for _ in range(batch_size)]

    def respond(self, ids: Sequence[int], indices: Array, outputs: Sequence[Array]) -> None:
        """Complete one batch. Only in accuracy mode does LoadGen get any of its outputs."""
        if self._answers is None:
            # Giving old responses new ids, in a loop that runs in C, is four times as fast as making new ones.
            responses = self._empty_responses[: len(ids)]
            deque(map(lg.QuerySampleResponse.id.fset, responses, ids), maxlen=0)
            lg.QuerySamplesComplete(responses)
            return

        answers = self._answers_of(indices, outputs)  # these must stay alive until LoadGen has copied them
        responses = []
        for response_id, answer in zip(ids, answers, strict=True):
            responses.append(lg.QuerySampleResponse(response_id, answer.ctypes.data, answer.nbytes))
        lg.QuerySamplesComplete(responses)

    def _answers_of(self, indices: Array, outputs: Sequence[Array]) -> list[Array]:
        """What each sample leaves in LoadGen's accuracy log."""
        if self._answers == "class":
            classes = outputs[0].argmax(axis=1).astype(np.int32)
            return list(classes.reshape(-1, 1))

        answers = []
        for row, index in enumerate(indices):
            length = None if self._lengths is None else self._lengths[index]
            without_padding = []
            for position, output in enumerate(outputs):
                values = output[row] if position in self._fixed_outputs else output[row, :length]
                without_padding.append(values.reshape(-1).view(np.uint8))
            answers.append(np.concatenate(without_padding))
        return answers
