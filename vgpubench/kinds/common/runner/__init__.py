"""What the runners that use LoadGen share. Like them, it runs in a tenant.

In the agent's process, `stages` takes a job through the stages. It watches a server, and steers the harness through
`harness_process`. In the harness's process, `harness` runs `loadgen`, with `filler` before and after.
"""
