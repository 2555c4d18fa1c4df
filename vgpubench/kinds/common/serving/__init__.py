"""The steps of any kind whose model is served under LoadGen. Each kind supplies a `tenant_workload.TenantWorkload`.

`series` is the place to start. A series goes through `tuning`, a calibration and `ceiling` to its repeats. In Server
mode, `server_terms` gives it its bound, `server_rate` its rate, and `load_curve` some further probes. `isolation` holds
a tenant at a part of that rate. Each measurement is a `timed.TimedStep`.
"""
