"""Decides the next inference measurement from the records so far, writes its jobs, and judges their logs.

`plans` is the place to start. It has `precision` choose a precision, with the help of `accuracy`, and then asks
`series` for its next step. A series goes through `tuning`, a calibration and `ceiling` to its repeats. In Server
mode, `server_terms` gives it its bound, `server_rate` its rate, and `load_curve` some further probes. Each measurement
is a `timed.TimedStep`, whose jobs `tenant_workload` writes.
"""
