"""Decides the next inference measurement from the records so far, writes its jobs, and judges their logs.

`plans` is the place to start. It has `precision` choose a precision, with the help of `accuracy`, and then asks
`series` for its next step. A series goes through `tuning`, a calibration, `ceiling` and `server_rate` to its
repeats. Each of those is a `timed.TimedStep`, whose jobs `tenant_workload` writes.
"""
