"""A command that runs in a pod, with its standard streams carried by a WebSocket through the API server."""

import contextlib
import json
import ssl
from collections.abc import Sequence
from urllib.parse import urlencode

from kubernetes.stream.ws_client import websocket_proxycare
from websocket import ABNF, WebSocket, WebSocketBadStatusException, WebSocketException

from vgpubench.platforms.kubernetes.api.login import Login
from vgpubench.platforms.kubernetes.api.objects import PODS
from vgpubench.platforms.kubernetes.api.refusals import Refused

_STDIN = b"\x00"
_STDOUT = b"\x01"
_STDERR = b"\x02"
_STATUS = b"\x03"
_PROTOCOL = "v4.channel.k8s.io"
_CONNECT_S = 30
_COULD_NOT_RUN = 127


class Stream:
    """One command. Each method raises `Unreachable` if the connection drops, or nothing moves for `limit_s`.

    The protocol that every cluster has cannot close standard input, so a command must know where its input ends.
    """

    def __init__(
        self, login: Login, pod: str, container: str, command: Sequence[str], has_input: bool, limit_s: float
    ) -> None:
        """Start it. Raises `Refused` if the API server will not."""
        self.status: int | None = None
        """The exit status, once the command has ended."""
        self.errors = b""
        """Its standard error so far."""
        self._login = login
        query = {"container": container, "command": command, "stdin": int(has_input), "stdout": 1, "stderr": 1}
        address = f"{login.server.replace('http', 'ws', 1)}{PODS.path(login.namespace, pod)}/exec"
        try:
            self._socket = _connect(login, f"{address}?{urlencode(query, doseq=True)}")
        except WebSocketBadStatusException as error:
            raise Refused(f"run a command in the pod {pod}", error.status_code, error.resp_body or b"") from error
        except (WebSocketException, OSError) as error:
            raise login.connection_error(error) from error
        self._socket.settimeout(limit_s)

    def write(self, data: bytes) -> None:
        """Add to its standard input."""
        try:
            self._socket.send_binary(_STDIN + data)
        except (WebSocketException, OSError) as error:
            raise self._login.connection_error(error) from error

    def read(self) -> bytes:
        """Wait for more of its standard output. It is empty once the command has ended."""
        while self.status is None:
            message = self._receive()
            channel = message[:1]
            data = message[1:]
            if channel == _STDOUT and data:
                return data
            if channel == _STDERR:
                self.errors += data
            elif channel == _STATUS and data:
                self._take_status(json.loads(data))
        return b""

    def close(self) -> None:
        with contextlib.suppress(WebSocketException, OSError):
            self._socket.close(timeout=0)
        self._socket.shutdown()  # type: ignore[no-untyped-call]

    def _receive(self) -> bytes:
        try:
            opcode, message = self._socket.recv_data()
        except (WebSocketException, OSError) as error:
            raise self._login.connection_error(error) from error
        if opcode == ABNF.OPCODE_CLOSE:
            raise self._login.connection_error(ConnectionError("it has closed the connection to a pod"))
        return bytes(message)

    def _take_status(self, status: dict[str, object]) -> None:
        match status:
            case {"status": "Success"}:
                self.status = 0
            case {"details": {"causes": [{"reason": "ExitCode", "message": str(code)}, *_]}}:
                self.status = int(code)
            case _:
                self.status = _COULD_NOT_RUN
                self.errors += str(status.get("message")).encode()


def _connect(login: Login, address: str) -> WebSocket:
    """The library's own function for this has no time limit, and would wait for ever on a server that hangs."""
    credentials = login.credentials
    headers = credentials.headers
    configuration = credentials.configuration
    tls = {
        "cert_reqs": ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE,
        "ca_certs": configuration.ssl_ca_cert,
        "certfile": configuration.cert_file,
        "keyfile": configuration.key_file,
        "server_hostname": configuration.tls_server_name,
    }
    socket = WebSocket(sslopt={key: value for key, value in tls.items() if value is not None})
    options = {"header": headers, "subprotocols": [_PROTOCOL], "timeout": _CONNECT_S, "redirect_limit": 0}
    socket.connect(address, **websocket_proxycare(options, configuration, address, headers))  # type: ignore[no-untyped-call]
    return socket
