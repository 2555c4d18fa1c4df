"""Passes connections from this computer's loopback to the API server, which is in a network namespace of its own.

It runs in that namespace, and its argument is the descriptor of a socket that listens outside.
"""

import socket
import sys
import threading
from contextlib import suppress

_API_SERVER = ("127.0.0.1", 443)
_CHUNK_BYTES = 1024 * 1024


def _copy(source: socket.socket, destination: socket.socket) -> None:
    destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):
        for chunk in iter(lambda: source.recv(_CHUNK_BYTES), b""):
            destination.sendall(chunk)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_WR)


def _relay(client: socket.socket) -> None:
    with client, suppress(OSError), socket.create_connection(_API_SERVER) as server:
        answers = threading.Thread(target=_copy, args=(server, client))
        answers.start()
        _copy(client, server)
        answers.join()


if __name__ == "__main__":
    listener = socket.socket(fileno=int(sys.argv[1]))
    while True:
        connection, _ = listener.accept()
        threading.Thread(target=_relay, args=(connection,)).start()
