"""Turns an inference workload into the files that a tenant serves: a model, samples and reference outputs.

Start at `prepared`, which uses the others:

- `loading` chooses the model and the data set that a workload's keys name.
- Models come from `built_in` (with `resnet`, `bert` and `hub`), `mlperf_files`, `onnx_files` or `exported_files`,
  and `precision` converts them.
- Data sets are `images`, `squad`, `arrays` and `synthetic`, and `samples` caches what they write.

`triton_config` says how Triton serves the result, and `scoring` reads its answers.
"""

import os

# From its import on, ONNX Runtime would keep files in the temporary folder and the user's cache, and call Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
