"""An engine of a few lines with a known pace, and with faults to order. Run it with --help for them.

It logs each request, and has a prefix cache as real engines do.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int)
parser.add_argument("--first-token-s", type=float, default=0.01)
parser.add_argument("--token-s", type=float, default=0)
parser.add_argument("--tokens-in-chunk", type=int, default=1)
parser.add_argument("--loading-s", type=float, default=0, help="it lists its model meanwhile, as llama.cpp does")
parser.add_argument("--requests-on-connection", type=int, help="the connection is dropped at the next one")
parser.add_argument("--worker", action="store_true", help="start a process that would outlive this one")
parser.add_argument("--fault-file", type=Path, help="while this file exists, it names the fault of every request")
options = parser.parse_args()
started = time.monotonic()
lock = threading.Lock()
earlier_prompts = []
in_flight = set()


def current_fault():
    return options.fault_file.read_text() if options.fault_file.exists() else None


def shared_tokens(prompt, other):
    differing = (position for position, (ours, theirs) in enumerate(zip(prompt, other, strict=False)) if ours != theirs)
    return next(differing, len(prompt))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    served = 0

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # its traceback could land within a line of the requests' log
            super().handle()

    def do_GET(self):
        if self.path == "/v1/models":
            self.reply(200, {"data": [{"id": "scripted"}]})
        elif self.path == "/version":
            self.reply(200, {"version": "1.2.3"})
        else:
            self.reply(200 if time.monotonic() - started >= options.loading_s else 503, {})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        fault = current_fault()
        if self.served == options.requests_on_connection:
            self.close_connection = True
        elif time.monotonic() - started < options.loading_s:
            self.reply(503, {"error": {"message": "still loading"}})
        elif fault == "status":
            self.reply(400, {"error": {"message": "the prompt is too long"}})
        else:
            self.served += 1
            try:
                self.stream(request, fault)
            except ConnectionError:
                self.close_connection = True
            in_flight.discard(self)

    def stream(self, request, fault):
        prompt = request["prompt"]
        with lock:
            cached = max((shared_tokens(prompt, other) for other in earlier_prompts), default=0)
            earlier_prompts.append(prompt)
            in_flight.add(self)
            print(json.dumps(request | {"in_flight": len(in_flight), "pid": os.getpid()}), flush=True)

        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.event({"choices": [{"text": ""}]})
        time.sleep(options.first_token_s)
        count = request["max_tokens"] - 1 if fault == "short" else request["max_tokens"]
        for position in range(0, count, options.tokens_in_chunk):
            if fault != "empty":
                self.event({"choices": [{"text": f"<{prompt[0]}>" * min(options.tokens_in_chunk, count - position)}]})
            self.interrupt(fault)
            if position + options.tokens_in_chunk < count:
                time.sleep(options.token_s * options.tokens_in_chunk)

        usage = {"prompt_tokens": len(prompt), "completion_tokens": count}
        if fault != "hides-cache":
            usage["prompt_tokens_details"] = {"cached_tokens": len(prompt) - 1 if fault == "cached" else cached}
        self.event({"choices": [], "usage": usage})
        in_flight.discard(self)
        self.chunk(b"data: [DONE]\n\n")
        self.chunk(b"")

    def interrupt(self, fault):
        if fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "no-memory":
            print("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.", flush=True)
            os._exit(1)
        if fault == "hangs-up":
            raise ConnectionError
        while fault == "stall":
            self.chunk(b": still here\n\n")
            time.sleep(0.1)

    def event(self, document):
        self.chunk(b"data: %s\n\n" % json.dumps(document).encode())

    def chunk(self, content):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(content), content))

    def reply(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if options.worker:
    worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"], env={})
    print("worker", worker.pid, flush=True)
ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", options.port), Handler).serve_forever()
