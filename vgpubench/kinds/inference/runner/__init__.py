"""The part of inference that runs in a tenant: Triton's life, and LoadGen's traffic.

In the agent's process, `runner` takes a `job` through the stages. It builds any TensorRT engine (`engines`), starts
Triton (`triton`, `repository`) and the harness, and explains their failures (`diagnosis`).

In the harness's process, `harness` warms Triton up and runs LoadGen. A query's way through the `pipeline`:

    LoadGen ─> backlog ─> slots ─> Triton ─> responder ─> LoadGen
                  ^         ^
               filler    library

It waits in the `backlog`, as the untimed `filler` does before and after. When one of the shared-memory `slots` is free,
a batch of samples is copied there from the `library`. Triton's outputs are compared with the `references`.
"""
