"""The requests that the harness makes, its reading of their streams, and its reading of engines' logs."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.llm.runner.diagnosis import cause_in_log, explain
from vgpubench.kinds.llm.runner.harness import prompt_cache_check
from vgpubench.kinds.llm.runner.job import Prompt, Prompts
from vgpubench.kinds.llm.runner.pipeline import Counters
from vgpubench.kinds.llm.runner.requests import Request, Requests
from vgpubench.kinds.llm.runner.stream import Stream
from vgpubench.schema.base import Cause

REQUEST = Request(b"", input_tokens=10, output_tokens=3)


def token(text):
    return {"choices": [{"text": text}], "usage": None}


def usage(written=3, read=10):
    return {"choices": [], "usage": {"completion_tokens": written, "prompt_tokens": read}}


def body_of(*events):
    lines = [f"data: {json.dumps(event, ensure_ascii=False)}" for event in events]
    return "\r\n\r\n".join([": a comment", *lines, "data: [DONE]", ""]).encode()


def read(*parts):
    stream = Stream(REQUEST)
    for part in parts:
        stream.feed(part)
    stream.raise_unless_whole()
    return stream


@given(st.integers(0, 300), st.integers(0, 300))
def test_a_stream_reads_the_same_wherever_the_network_cuts_it(one_cut, other_cut):
    body = body_of(token("é\n"), token("data: [DONE]"), usage())
    first, second = sorted([one_cut, other_cut])
    stream = read(body[:first], body[first:second], body[second:])
    assert (stream.texts, stream.is_done) == (["é\n", "data: [DONE]"], True)


@pytest.mark.parametrize(
    "events",
    [
        [token("abc"), usage(read=11)],
        [token(""), token(""), token(""), usage()],
        [token("ab"), usage() | {"choices": [{"text": "c"}]}],
    ],
    ids=["a BOS token", "only special tokens", "usage beside the last token"],
)
def test_these_streams_are_whole(events):
    assert read(body_of(*events)).is_done


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (body_of(token("a"), token("b"), token("c")), "without its `usage`"),
        (body_of(token("a"), usage(written=4)), "had 4 tokens, not 3"),
        (body_of(token("a"), usage(read=9)), "read 9 tokens of a prompt that has 10"),
        (body_of(token("a"), usage(read=12)), "read 12 tokens of a prompt that has 10"),
        (body_of(usage()), "empty"),
        (body_of(token("a"), {"error": {"message": "it died", "code": 500}}), "a request failed: it died$"),
        (body_of({"object": "error", "message": "it died"}), "a request failed: it died$"),
        (b'error: {"code": 500, "message": "it died"}\n\n', "a request failed: it died$"),
        (b"data: <html>\xff\n\n", "no completion: <html>"),
        (body_of({"choices": "none"}), "no completion"),
    ],
)
def test_these_streams_are_not(body, error):
    with pytest.raises(JobFailed, match=error):
        read(body)


def test_requests_are_unique_until_the_plain_tokens_run_out():
    library = [Prompt(token_ids=(1, 2, 3, 4), output_tokens=2), Prompt(token_ids=(1, 2, 3, 4, 5), output_tokens=9)]
    requests = Requests(Prompts(library=library, plain_token_ids=(7, 8, 8), greedy=()), {}, first_serial=0)
    sent = [json.loads(requests.unique(number % 2).body) for number in range(2**4)]
    assert len({tuple(request["prompt"][:4]) for request in sent}) == 16
    assert [(request["prompt"][4:], request["max_tokens"]) for request in sent[:2]] == [([], 2), ([5], 9)]
    with pytest.raises(JobFailed, match="2 plain tokens are too few"):
        requests.unique(0)


@pytest.mark.parametrize(("most_cached", "outcome"), [(16, "pass"), (24, "pass"), (25, "fail")])
def test_the_cache_may_hold_a_bos_token_the_prefix_and_three_more(most_cached, outcome):
    counters = Counters(cached_tokens=most_cached, most_cached_tokens=most_cached)
    assert prompt_cache_check(counters, shared_prefix_tokens=20).outcome == outcome


VLLM_WITHOUT_MEMORY = """\
INFO 09-01 10:00:00 [gpu_worker.py:276] Available KV cache memory: -0.31 GiB
\x1b[1;36m(EngineCore_0 pid=71)\x1b[0;0m ERROR 09-01 10:00:01 [core.py:700] EngineCore failed to start.
\x1b[1;36m(EngineCore_0 pid=71)\x1b[0;0m ValueError: No available memory for the cache blocks.
(APIServer pid=7)     raise RuntimeError("Engine core initialization failed. "
(APIServer pid=7) RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}
"""
LLAMA_CPP_WITHOUT_MODEL = """\
0.00.012.870 I srv    load_model: loading model 'model.gguf'
0.00.012.901 W common_init: failed to allocate pinned memory, using ordinary memory
0.00.013.020 E gguf_init_from_file_ptr: invalid magic characters: 'text', expected 'GGUF'
0.00.013.105 E llama_model_load_from_file_impl: failed to load model
0.00.013.300 E srv          main: exiting due to model loading error
"""


@pytest.mark.parametrize(
    ("log", "words", "cause"),
    [
        (VLLM_WITHOUT_MEMORY, "ValueError: No available memory for the cache blocks.", Cause.OUT_OF_MEMORY),
        (LLAMA_CPP_WITHOUT_MODEL, "invalid magic characters: 'text', expected 'GGUF'", None),
        ("usage: serve [-h]\nno such flag\n", "no such flag", None),
        ("", "its log is empty", None),
    ],
    ids=["vllm", "llama.cpp", "another", "silent"],
)
def test_an_engines_end_is_explained_by_its_root_cause(log, words, cause):
    assert cause_in_log(log).endswith(words)
    assert explain(JobFailed("it ended"), log).cause is cause
