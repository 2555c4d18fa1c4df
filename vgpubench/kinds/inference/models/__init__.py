"""Turns an inference workload into the files that a tenant serves: a model, samples and reference outputs.

Start at `prepared`, which uses the others:

- `loading` chooses the model and the data set that a workload's keys name.
- Built-in models come from `built_in` (with `resnet`, `bert` and `hub`) or `mlperf_files`. Their data sets are
  `images`, `squad` and `synthetic`.
- `own_models` opens the user's own, from `onnx_files`, `hub_models`, `exported_files` or `repository_models`. Their
  samples are `given` (with `texts`, `arrays` and `given_lengths`) or `generated`.
- `precision` converts a model, and `samples` caches what a data set writes.

`triton_config` says how Triton serves the result, and `scoring` reads its answers.
"""

import os

# From its import on, ONNX Runtime would keep files in the temporary folder and the user's cache, and call Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
