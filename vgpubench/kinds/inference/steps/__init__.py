"""Decides the next inference measurement from the records so far, writes its jobs, and judges their logs.

`plans` is the place to start. It has `precision` choose a precision, with the help of `accuracy`, and then asks a
`kinds.common.serving.series.Series` for its next step. `triton_workload` writes each step's jobs.
"""
