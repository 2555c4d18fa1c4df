"""Serves the store pod's folders to the tenants of its node, who must know a token.

A request is one line of JSON. `get` is answered with a folder's archive, `put` is followed by one, and `list` is
answered with the names in a folder.
"""

import hmac
import json
import socket
import socketserver
import sys
from pathlib import Path

from .archive import files_under, pack, unpack_whole
from .detaching import detach

PORT = 8471
SILENCE_S = 120
DONE = b"done\n"

_LONGEST_REQUEST = 4096


class StoreServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, root: Path, address: str, port: int, token: str) -> None:
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, port), _Request)
        self.root = root.resolve()
        self.token = token


class _Request(socketserver.StreamRequestHandler):
    server: StoreServer
    timeout = SILENCE_S

    def handle(self) -> None:
        request = json.loads(self.rfile.readline(_LONGEST_REQUEST))
        if not hmac.compare_digest(request["token"].encode(), self.server.token.encode()):
            return
        folder = (self.server.root / request["folder"]).resolve()
        if self.server.root not in folder.parents:
            return
        if request["verb"] == "get" and folder.is_dir():
            self.wfile.writelines(pack(folder, files_under(folder)))
        elif request["verb"] == "put":
            unpack_whole(self.rfile, folder)  # type: ignore[arg-type]
            self.wfile.write(DONE)
        elif request["verb"] == "list":
            names = [entry.name for entry in folder.glob("[!.]*") if entry.is_dir()]
            self.wfile.write(json.dumps(names).encode())


def main(root: str, address: str) -> None:
    """Serve until the pod ends. The token is a line on standard input. A second start leaves the first alone."""
    token = sys.stdin.readline().strip()
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        if probe.connect_ex((address, PORT)) == 0:
            return
    server = StoreServer(Path(root), address, PORT, token)
    detach()
    server.serve_forever()
