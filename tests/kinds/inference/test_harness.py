"""The harness between a real LoadGen and a real Triton: which samples it sends, from where, and who gets each reply."""

import json
import os
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import mlperf_loadgen as lg
import numpy as np
import pytest
import tritonclient.grpc as client

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.common.runner.harness_process import HarnessProcess
from vgpubench.kinds.inference.models.graph import GraphBuilder
from vgpubench.kinds.inference.models.triton_config import ModelSetup, triton_config
from vgpubench.kinds.inference.runner import shared_library, shared_memory
from vgpubench.kinds.inference.runner.harness import Harness
from vgpubench.kinds.inference.runner.job import (
    GATHERED,
    IN_PLACE,
    LENGTHS_FILE,
    MODEL_FILE,
    SEQUENCE,
    InferenceJob,
    Serving,
    Signature,
    Tensor,
    TritonInstalls,
    input_file,
    reference_file,
)
from vgpubench.kinds.inference.runner.library import SampleLibrary
from vgpubench.kinds.inference.runner.responder import Responder
from vgpubench.kinds.inference.runner.triton import Triton, open_channel
from vgpubench.schema.base import Cause
from vgpubench.schema.loadgen import LoadGenSettings, Seeds

MAX_LENGTH = 50
SIGNATURE = Signature(
    inputs=(Tensor(name="tokens", dtype="int32", shape=(SEQUENCE,)), Tensor(name="tag", dtype="uint8", shape=(3,))),
    outputs=(Tensor(name="same", dtype="int32", shape=(SEQUENCE,)), Tensor(name="own", dtype="uint8", shape=(3,))),
)


@pytest.fixture(scope="module")
def server(triton):
    """A Triton whose model returns its inputs. With two instances, a reply can overtake another."""
    graph = GraphBuilder("identity", SIGNATURE)
    graph.op("Identity", "tokens", output="same")
    graph.op("Identity", "tag", output="own")
    setup = ModelSetup(SIGNATURE, Serving(batch_size=64, instances=2, in_flight=4), "cpu", False, "fp32", 2)
    with tempfile.TemporaryDirectory() as name:
        model = Path(name, "identity")
        model.mkdir()
        (model / MODEL_FILE).write_bytes(graph.model.SerializeToString())
        job = InferenceJob.model_construct(model_folder=model, provider="cpu", triton_config=triton_config(setup))
        started = Triton(TritonInstalls(onnx=triton), Path(name), token=Path(name).name)
        try:
            started.start(job, lambda: time.sleep(0.05))
            yield started
        finally:
            started.stop()


def job_of(size, batch_size, unequal, samples=1, **settings):
    """A job whose samples all differ, in the current folder. Only its first sample has a reference."""
    random = np.random.default_rng(size)
    lengths = random.integers(1, MAX_LENGTH + 1, size) if unequal else np.full(size, MAX_LENGTH)
    tokens = random.integers(1, 2**31, (size, MAX_LENGTH), np.int32)
    tokens[np.arange(MAX_LENGTH) >= lengths[:, None]] = 0
    np.save(LENGTHS_FILE, lengths.astype(np.int32))
    for position, values in enumerate([tokens, random.integers(256, size=(size, 3), dtype=np.uint8)]):
        np.save(input_file(position), values)
        np.save(reference_file(position), values[:1])
    loadgen = LoadGenSettings(
        **{"mode": "offline", "qps": 1, "latency_bound_ms": None} | settings,
        min_duration_s=0,
        min_queries=samples,
        percentile=90,
        seeds=Seeds(library=1, samples=2, schedule=3),
    )
    return InferenceJob(
        **dict.fromkeys(["model_folder", "samples_folder", "reference_folder"], str(Path.cwd())),
        signature=SIGNATURE,
        triton_config="",
        provider="cpu",
        on_gpu=False,
        serving=Serving(batch_size=batch_size, instances=2, in_flight=4),
        loadgen=loadgen,
        tolerance=0,
        pad_multiple=8,
        shm_share=0.5,
        warmup_s=0.02,
        stall_s=60,
        restart=False,
    )


def right_answer(index):
    length = np.load(LENGTHS_FILE)[index]
    return np.load(input_file(0))[index, :length].tobytes() + np.load(input_file(1))[index].tobytes()


class WatchedHarness(Harness):
    """Leaves a file with what LoadGen asked and got, and with how many of its samples were copied into a slot."""

    def __init__(self, job, address, token, loaded_at_once):
        super().__init__(job, address, token)
        self._seen = {"asked": [], "answered": [], "copied": 0}
        issue, respond, copy, construct = (
            self._pipeline.issue_queries,
            Responder.respond,
            self._pipeline._gathered_request,
            lg.ConstructQSL,
        )
        answers = Responder("outputs", 0, self._library.lengths, job.signature.fixed_outputs)

        def issue_queries(ids, indices):
            self._seen["asked"] += zip(ids, indices, strict=True)
            issue(ids, indices)

        def watched_respond(responder, ids, indices, outputs):
            replies = [answer.tobytes().hex() for answer in answers._answers_of(indices, outputs)]
            self._seen["answered"] += zip(ids, replies, strict=True)
            respond(responder, ids, indices, outputs)

        def watched_copy(slot, ids, indices):
            self._seen["copied"] += len(list(filter(None, ids)))  # the filler's ids are 0
            return copy(slot, ids, indices)

        self._pipeline.issue_queries = issue_queries
        Responder.respond = watched_respond
        self._pipeline._gathered_request = watched_copy
        lg.ConstructQSL = lambda size, _, *callbacks: construct(size, loaded_at_once or size, *callbacks)

    def finish(self):
        outcome = super().finish()
        Path("seen.json").write_text(json.dumps(self._seen))
        return outcome


def inferences(server):
    with client.InferenceServerClient(server.address) as connection:
        (statistics,) = connection.get_inference_statistics("model").model_stats
    return statistics.inference_count


def run(server, job, loaded_at_once=None):
    """The job's outcome, and what `WatchedHarness` saw."""
    harness = HarnessProcess(WatchedHarness, Path.cwd(), job, server.address, f"test-{os.getpid()}", loaded_at_once)
    try:
        while (status := harness.next_status()) is None or status.outcome is None:
            if status is not None:
                harness.allow(type(status.stage)(status.stage + 1))
            time.sleep(0.01)
    finally:
        harness.stop()
    assert status.outcome.error is None
    return status.outcome, SimpleNamespace(**json.loads(Path("seen.json").read_text()))


def assert_each_got_its_own_reply(seen):
    right = {index: right_answer(index).hex() for index in {index for _, index in seen.asked}}
    assert Counter(map(tuple, seen.answered)) == Counter((id_, right[index]) for id_, index in seen.asked)


@pytest.mark.parametrize(
    ("size", "batch_size", "unequal", "samples", "left_over"),
    [
        pytest.param(10, 4, False, 53, 3 + 2, id="batches that span two passes"),
        pytest.param(3, 8, False, 24, 0, id="a batch larger than the library"),
        pytest.param(101, 3, True, 310, 7, id="unequal lengths"),
        pytest.param(101, 3, True, 40, 40, id="less than a pass"),
    ],
)
def test_offline_infers_every_sample_each_time_and_copies_only_what_is_left_over(
    server, size, batch_size, unequal, samples, left_over
):
    before = inferences(server)

    outcome, seen = run(server, job_of(size, batch_size, unequal, samples))

    assert len(seen.asked) == samples
    assert_each_got_its_own_reply(seen)
    counted = outcome.details
    assert counted["filler_before"] > 0
    assert inferences(server) - before >= len(seen.asked) + counted["filler_before"] + counted["filler_after"]
    assert seen.copied == left_over
    assert IN_PLACE in [check.name for check in outcome.checks]


@pytest.mark.parametrize("loaded_at_once", [None, 40], ids=["whole", "in parts"])
def test_loadgens_accuracy_log_has_each_samples_own_answer(server, loaded_at_once):
    _, seen = run(server, job_of(101, 1, unequal=True, answers="outputs"), loaded_at_once)

    logged = json.loads(Path("mlperf_log_accuracy.json").read_text())
    assert sorted((entry["qsl_idx"], bytes.fromhex(entry["data"])) for entry in logged) == [
        (index, right_answer(index)) for index in range(101)
    ]
    assert seen.copied == (101 if loaded_at_once else 0)


def test_server_queries_get_their_own_replies_between_the_filler(server):
    _, seen = run(server, job_of(101, 8, unequal=True, samples=300, mode="server", qps=3000, latency_bound_ms=1000))

    assert len(seen.asked) >= 300
    assert_each_got_its_own_reply(seen)


def test_a_library_that_fits_alone_but_not_beside_the_slots_is_gathered_and_the_record_says_why(server):
    job = job_of(101, 3, unequal=True, samples=202)
    library_bytes = shared_library.LibraryLayout(job, SampleLibrary(job, threads=1)).size_bytes
    shm_share = (library_bytes + 1) / shared_memory.shared_memory_bytes()

    outcome, seen = run(server, job.model_copy(update={"shm_share": shm_share}))

    assert_each_got_its_own_reply(seen)
    assert seen.copied == 202
    (check,) = [check for check in outcome.checks if check.name in (IN_PLACE, GATHERED)]
    assert check.name == GATHERED
    assert "may take 0.0 MiB of /dev/shm" in check.detail


def test_a_region_that_does_not_fit_is_refused_with_the_sizes_and_leaves_no_file(server):
    name = f"test-{os.getpid()}-huge"
    channel = open_channel(server.address)

    with pytest.raises(JobFailed, match=r"no room for [\d,]+ MiB of samples in /dev/shm, where .* are free") as raised:
        shared_memory.Region(name, 2**50, "samples", channel)

    assert raised.value.cause is Cause.OUT_OF_MEMORY
    assert not Path("/dev/shm", name).exists()


@pytest.mark.parametrize("batch_size", [2, 512])
def test_sequences_in_place_are_padded_no_more_in_a_large_batch_than_alone(batch_size):
    job = job_of(300, batch_size, unequal=True)
    library = SampleLibrary(job, threads=1)

    layout = shared_library.LibraryLayout(job, library)

    padded = {index: block.length for block in layout.blocks for index in block.rows.tolist()}
    assert padded == {index: library.padded_length([index]) for index in range(300)}
