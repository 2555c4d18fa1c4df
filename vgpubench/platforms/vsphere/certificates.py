"""Checks vCenter's TLS certificate, before any password is sent."""

import hashlib
import socket
import ssl

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.spec.lab import Vsphere

_CONNECT_TIMEOUT_S = 20


def ssl_context(config: Vsphere, host: str, port: int) -> ssl.SSLContext:
    """A context that trusts what the lab file says to trust, and has been shown to work against the server."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    certificate = _fetch_certificate(context, host, port)
    if config.insecure:
        return context

    sha256 = hashlib.sha256(certificate).digest().hex(":").upper()
    if config.thumbprint:
        if not _has_thumbprint(certificate, config.thumbprint):
            raise VgpubenchError(
                f"The certificate of {config.url} does not match `vsphere.thumbprint`. Its SHA-256 is {sha256}. "
                "Change the lab file only if you know that the certificate was renewed."
            )
        context.sslsocket_class = _pinned_socket_class(config.thumbprint)
        return context

    context = _verifying_context(config)
    try:
        _fetch_certificate(context, host, port)
    except ssl.SSLCertVerificationError as error:
        raise VgpubenchError(
            f"The certificate of {config.url} is not trusted: {error.verify_message}. Set `vsphere.ca_file` "
            f"to vCenter's root certificate, or check this SHA-256 and set it as `vsphere.thumbprint`: {sha256}"
        ) from error
    return context


def _verifying_context(config: Vsphere) -> ssl.SSLContext:
    """A context that trusts `vsphere.ca_file`, or the system's authorities if that is not set."""
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
    except OSError as error:
        raise InputError(f"`vsphere.ca_file`: cannot load {config.ca_file}: {error.strerror}.") from error
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # vCenter's own CA omits extensions that this demands
    return context


def _has_thumbprint(certificate: bytes, thumbprint: str) -> bool:
    return any(hashlib.new(algorithm, certificate).hexdigest() == thumbprint for algorithm in ("sha256", "sha1"))


def _pinned_socket_class(thumbprint: str) -> type[ssl.SSLSocket]:
    """A socket class that checks the thumbprint on every connection, not only the first.

    pyvmomi's own thumbprint check will not do, because it yields to any trusted certificate.
    """

    class PinnedSocket(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            super().do_handshake(block)
            certificate = self.getpeercert(binary_form=True) or b""
            if not _has_thumbprint(certificate, thumbprint):
                raise ssl.SSLError("the certificate no longer matches `vsphere.thumbprint`")

    return PinnedSocket


def _fetch_certificate(context: ssl.SSLContext, host: str, port: int) -> bytes:
    """Connect to the server, and return its certificate in DER form."""
    try:
        with (
            socket.create_connection((host, port), _CONNECT_TIMEOUT_S) as tcp_socket,
            context.wrap_socket(tcp_socket, server_hostname=host) as tls_socket,
        ):
            return tls_socket.getpeercert(binary_form=True) or b""
    except ssl.SSLCertVerificationError:
        raise
    except OSError as error:
        raise VgpubenchError(
            f"Cannot reach {host} on port {port}: {error.strerror or error}. Check `vsphere.url` and the network."
        ) from error
