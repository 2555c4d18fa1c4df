"""What runs in a tenant: the engine, and the harness that sends it LoadGen's queries.

In the agent's process, `runner` takes a `job` through the stages. It starts the `engine`, which may be the `costless`
server, keeps track of its `processes`, and explains its failures (`diagnosis`).

In the harness's process, `harness` warms the engine up and runs LoadGen. A query's way through the `pipeline`:

    LoadGen ─> requests ─> connection ─> engine ─> connection ─> stream ─> LoadGen

`requests` makes its prompt unique, a `connection` carries it, and `stream` reads and checks the tokens that come back.
"""
