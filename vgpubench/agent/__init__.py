"""What runs in every tenant, whatever its kind of work.

`__main__` takes jobs from the controller through the `mailbox`, and gives each to the runner that it names
(`runners`). The runner has `stages` take the job through the four stages, while `devices` watches the GPU or the cores,
with `nvml` and `telemetry`. `disturbance` measures what other work takes of the cores, with `cpu_times` and
`own_processes`.

Two programs stand apart: `readings` is the self-test's runner, and `gpu_tool` lists and splits a lab machine's GPUs.
"""
