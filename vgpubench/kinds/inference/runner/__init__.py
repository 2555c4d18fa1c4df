"""The part of inference that runs in a tenant: Triton's life, and LoadGen's traffic.

In the agent's process, `runner` takes a `job` through the stages. It builds any TensorRT engine (`engines`), starts
Triton (`triton`, `repository`) and the harness, and explains their failures (`diagnosis`).

In the harness's process, `harness` warms Triton up and runs LoadGen. A query's way through the `pipeline`:

               ┌─> passes ──> shared_library ─┐
    LoadGen ───┤                              ├─> Triton ─> responder ─> LoadGen
    or filler  └─> backlog ─> slots ──────────┘

Offline's whole `passes` over the `library` are read in place, from the `shared_library`. Any other sample waits in the
`backlog` until one of the `slots` is free, and is copied there. Both lie in `shared_memory`. The untimed `filler` goes
the same ways, before and after. Triton's outputs are compared with the `references`.
"""
