"""Looks at a `torch.export` file for the controller, which has no PyTorch itself.

`describe FILE ANSWER` writes its inputs as JSON. `run FILE PRECISION CALLS ANSWER` runs it on the CPU: CALLS is a
`.npz` with the arrays `CALL.POSITION`, and ANSWER gets the outputs under such names.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vgpubench.kinds.inference.runner.pytorch.exported import ExportedNetwork

_CPU = torch.device("cpu")


def describe(file: Path, answer: Path) -> None:
    """Write the program's inputs, and the types of its weights, as JSON."""
    network = ExportedNetwork(file, _CPU, "fp32")
    inputs = []
    for name, traced in network.traced_inputs().items():
        sizes = [size if isinstance(size, int) else None for size in traced.shape]
        largest_batch = _upper_bound(network.program, traced.shape[0]) if sizes else None
        inputs.append({"name": name, "dtype": _type_name(traced), "sizes": sizes, "largest_batch": largest_batch})

    weight_types = set()
    for weight in network.program.state_dict.values():
        if weight.is_floating_point():
            weight_types.add(_type_name(weight))
    answer.write_text(json.dumps({"inputs": inputs, "weight_types": sorted(weight_types)}), encoding="utf-8")


def run(file: Path, precision: str, calls_file: Path, answer: Path) -> None:
    """Call the program on each set of inputs in `calls_file`, and write the outputs."""
    network = ExportedNetwork(file, _CPU, precision)
    calls = defaultdict(list)
    with np.load(calls_file) as stored:
        for name, values in stored.items():
            calls[name.partition(".")[0]].append(torch.from_numpy(values))

    outputs: dict[str, Any] = {}
    with torch.no_grad():
        for call, inputs in calls.items():
            for position, output in enumerate(network(*inputs)):
                outputs[f"{call}.{position}"] = output.detach().numpy()
    np.savez(answer, **outputs)


def _type_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _upper_bound(program: Any, size: Any) -> int | None:
    """The largest value that the export allows for this size, or None if it has no limit."""
    if isinstance(size, int):
        return size
    allowed = program.range_constraints.get(size.node.expr)
    if allowed is None or allowed.upper > sys.maxsize // 2:
        return None
    return int(allowed.upper)


if __name__ == "__main__":
    verb, *arguments = sys.argv[1:]
    try:
        if verb == "describe":
            describe(Path(arguments[0]), Path(arguments[1]))
        else:
            run(Path(arguments[0]), arguments[1], Path(arguments[2]), Path(arguments[3]))
    except Exception as error:  # PyTorch's errors have no common base
        on_one_line = " ".join(str(error).split())
        message = on_one_line.partition("Please check the warnings above")[0]  # the user sees none
        sys.exit(f"PyTorch {torch.__version__} says: {message[:600]}")
