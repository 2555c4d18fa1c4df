#!/usr/bin/env python3
"""Stands in for `nvidia-cuda-mps-control`: with `-f` the daemon, and otherwise the program that asks it one thing.

Its server is a child that sleeps. A process is its client if its environment names the pipe folder and a thread limit.
Files in the folder $NVML_STAND_IN steer it:
    mps-broken    the daemon does not start
    mps-ignored   no process joins it
It adds each command to `mps-commands` there.
"""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

PIPE_FOLDER = os.environ["CUDA_MPS_PIPE_DIRECTORY"]
SOCKET = f"{PIPE_FOLDER}/control"
STATE = Path(os.environ["NVML_STAND_IN"])


def clients():
    found = []
    for file in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            variables = file.read_bytes().decode(errors="replace").split("\0")
            has_limit = any(variable.startswith("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=") for variable in variables)
            if has_limit and f"CUDA_MPS_PIPE_DIRECTORY={PIPE_FOLDER}" in variables:
                found.append(file.parent.name)
    return [] if (STATE / "mps-ignored").exists() else found


def answer(command, server):
    if command == "get_server_list":
        return [str(server.pid)]
    if command == f"get_client_list {server.pid}":
        return clients()
    return [] if command == "quit" else ["Invalid command"]


def serve():
    if (STATE / "mps-broken").exists():
        sys.exit("An instance of this daemon is already running")
    (Path(os.environ["CUDA_MPS_LOG_DIRECTORY"]) / "control.log").touch()
    server = subprocess.Popen(["sleep", "600"])
    listener = socket.create_server(SOCKET, family=socket.AF_UNIX)
    command = None
    while command != "quit":
        with listener.accept()[0] as connection:
            command = connection.makefile().readline().strip()
            with (STATE / "mps-commands").open("a") as log:
                print(os.environ["CUDA_VISIBLE_DEVICES"], command, file=log)
            connection.sendall("".join(f"{line}\n" for line in answer(command, server)).encode())
    server.kill()
    server.wait()


def ask():
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(SOCKET)
        except OSError:
            sys.exit("Cannot find MPS control daemon process")
        connection.sendall(sys.stdin.buffer.readline())
        print(connection.makefile().read(), end="")


if sys.argv[1:] == ["-f"]:
    serve()
else:
    ask()
