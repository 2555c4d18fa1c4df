"""Decides the next LLM measurement from the records so far, writes its jobs, and judges their logs.

`plans` is the place to start. It asks a `kinds.common.serving.series.Series` for its next step, unless the model
does not fit. `engine_workload` writes each step's jobs.
"""
