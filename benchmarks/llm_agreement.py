"""`make bench-llm`: do our harness and AIPerf report the same of one real llama.cpp, under the same load?

The engine has one core and the client another. The clients take turns, and each goes first in half of the rounds.
A shared computer's speed changes between two turns, so each figure is also divided by the engine's own account of the
same run, which llama.cpp logs.
"""

import argparse
import json
import os
import re
from dataclasses import asdict
from statistics import fmean, geometric_mean, stdev

import numpy as np
from scipy import stats

from benchmarks.llm_rig import prepared_model, serving
from benchmarks.rig import CORES, OUT
from vgpubench.hosts.local_agent import LocalAgent
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.llm import engines
from vgpubench.kinds.llm.runner.job import Serving
from vgpubench.schema.records import Tenant

ROUNDS = 6
INPUT_TOKENS = 32
OUTPUT_TOKENS = 16
SEQUENCES = 4
LOADS = {
    "alone": {"mode": "single-stream", "concurrency": 1, "requests": 16},
    "saturated": {"mode": "offline", "concurrency": 2 * SEQUENCES, "requests": 16},
}
"""In Offline mode our harness keeps twice the sequences in flight."""

_PROMPT_MS = re.compile(r"prompt eval time = +([0-9.]+) ms")
_REPLY_MS = re.compile(r"(?<!prompt) eval time = +([0-9.]+) ms")


def with_engines_account(rig, run, load):
    """A client's figures, and beside them each as a multiple of what the engine logged of the same requests."""
    earlier_log = rig.engine.read_log()
    figures = asdict(run())
    log = rig.engine.read_log().removeprefix(earlier_log)
    # The last ones are the timed ones: warm-ups come before, and filler that is cut off logs no times.
    prompt_ms = fmean(map(float, _PROMPT_MS.findall(log)[-load["requests"] :]))
    reply_ms = fmean(map(float, _REPLY_MS.findall(log)[-load["requests"] :]))
    engines_own = {
        "tokens_per_s": min(load["concurrency"], SEQUENCES) * OUTPUT_TOKENS * 1000 / (prompt_ms + reply_ms),
        "ttft_ms": prompt_ms,
        "tpot_ms": reply_ms / (OUTPUT_TOKENS - 1),
    }
    for name, own_value in engines_own.items():
        if figures[name] is not None:
            figures[f"{name} over the engine's"] = figures[name] / own_value
    return figures


def compare(rig, load):
    """Each figure of the two clients, and their ratio with its 95% interval over the rounds."""
    clients = {
        "ours": lambda: rig.run_harness(load["mode"], SEQUENCES, load["requests"]),
        "aiperf": lambda: rig.run_aiperf(load["concurrency"], load["requests"]),
    }
    rounds = {name: [] for name in clients}
    for number in range(ROUNDS):
        for name in sorted(clients, reverse=number % 2 == 0):
            rounds[name].append(with_engines_account(rig, clients[name], load))

    comparison = {}
    for figure, first_value in rounds["ours"][0].items():
        if first_value is not None:
            ours = [figures[figure] for figures in rounds["ours"]]
            theirs = [figures[figure] for figures in rounds["aiperf"]]
            comparison[figure] = {"ours": ours, "aiperf": theirs, **ratio_of(ours, theirs)}
    return comparison


def ratio_of(ours, theirs):
    logarithms = np.log(ours) - np.log(theirs)
    middle = logarithms.mean()
    margin = stats.t.ppf(0.975, len(logarithms) - 1) * stdev(logarithms) / len(logarithms) ** 0.5
    return {"ratio": np.exp(middle), "interval": [np.exp(middle - margin), np.exp(middle + margin)]}


def show(load_name, comparison):
    for figure, found in comparison.items():
        low, high = found["interval"]
        values = f"ours {geometric_mean(found['ours']):.4g}, AIPerf {geometric_mean(found['aiperf']):.4g}"
        print(f"{load_name}, {figure}: {values}, ratio {found['ratio']:.3f} ({low:.3f} to {high:.3f})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=LOADS, help="measure only this load")
    only = parser.parse_args().only
    engine_core, client_core = CORES[0], CORES[-1]

    prepared = prepared_model(INPUT_TOKENS, OUTPUT_TOKENS)
    info = Tenant(name="bench", profile="cpu", host="", cores=1)
    tenant = ReadyTenant(info, LocalAgent(None, (engine_core,)), on_gpu=False)
    launch = engines.launch(prepared, tenant, Serving(sequences=SEQUENCES, batched_tokens=256))
    OUT.mkdir(exist_ok=True)
    os.sched_setaffinity(0, {engine_core})
    with serving(prepared, launch) as rig:
        os.sched_setaffinity(0, {client_core})
        for name in [only] if only else LOADS:
            comparison = compare(rig, LOADS[name])
            show(name, comparison)
            (OUT / f"llm-agreement-{name}.json").write_text(json.dumps(comparison, indent=1) + "\n")


if __name__ == "__main__":  # each harness imports this module
    main()
