"""Prepares language models, and starts their engines with no agent."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager

from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.llm.engines import launch
from vgpubench.kinds.llm.models.prepared import Preparer
from vgpubench.kinds.llm.runner.job import PORT, PROMPTS_FILE, Prompts, Serving
from vgpubench.progress import Progress
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Tenant
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario

ON_CPU = {"platform": "local", "tenants": {"profile": "cpu"}}
ON_SLICE = {"platform": "bare-metal", "gpu": "a100-80gb", "tenants": {"profile": "2g.20gb"}}


def scenario_of(model, where=ON_CPU, **keys):
    workload = {"model": str(model), "input_tokens": 16, "output_tokens": 4} | keys
    return Scenario.model_validate({"name": "llm", **where, "workloads": [workload]})


def prepare(model, where=ON_CPU, lab=None, **keys):
    scenario = scenario_of(model, where, **keys)
    return Preparer(lab or Lab(), Progress(quiet=True)).of(scenario.points[0], scenario)


def prompts_of(prepared):
    return Prompts.model_validate_json((prepared.prompts_folder / PROMPTS_FILE).read_bytes())


class _SameComputer:
    def upload(self, folder):
        return str(folder)


def tenant(memory_mib=None, **info):
    """One on the CPU, or on a GPU with this much memory."""
    device = Device(kind="gpu", name="A100", memory_mib=memory_mib) if memory_mib else None
    described = Tenant(**{"name": "tenant1", "profile": "cpu", "host": "here", "cores": 1, "device": device} | info)
    return ReadyTenant(described, _SameComputer(), on_gpu=device is not None)


@contextmanager
def served(prepared, sequences=2, batched_tokens=64):
    """Yields a function that takes a prompt's token ids and a length, and returns the engine's greedy reply."""
    engine = launch(prepared, tenant(), Serving(sequences=sequences, batched_tokens=batched_tokens))
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def complete(token_ids, output_tokens, **more):
        body = {"prompt": token_ids, "max_tokens": output_tokens, "temperature": 0, "ignore_eos": True}
        data = json.dumps(body | engine.request_options | more).encode()
        return json.load(opener.open(f"http://127.0.0.1:{port}/v1/completions", data))

    command = [word.replace(PORT, str(port)) for word in engine.command]
    with subprocess.Popen(command, env=os.environ | engine.environment) as process:
        try:
            while not _answers(opener, port):
                assert process.poll() is None, "the engine ended"
                time.sleep(0.02)
            yield complete
        finally:
            process.kill()


def _answers(opener, port):
    try:
        opener.open(f"http://127.0.0.1:{port}/health").close()
    except OSError:
        return False
    return True
