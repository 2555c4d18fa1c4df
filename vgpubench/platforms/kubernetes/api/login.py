"""Finds the cluster and the user's credentials as kubectl does, and sends requests with them."""

import atexit
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.exceptions import ApiException
from kubernetes.client.rest import RESTClientObject
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.tenants import Unreachable
from vgpubench.platforms.kubernetes.api.refusals import Refused
from vgpubench.platforms.kubernetes.keys import Kubernetes
from vgpubench.scratch import ScratchFolder

Result = TypeVar("Result")

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_CONNECT_AND_READ_S = (10, 60)
_CONNECTIONS = 32


@dataclass(frozen=True)
class Credentials:
    """One reading of the kubeconfig, with the connections that use it."""

    configuration: Any
    http: Any
    context: str | None
    """None for a pod's service account."""
    namespace: str

    @property
    def headers(self) -> dict[str, str]:
        bearer = self.configuration.auth_settings().get("BearerToken")
        return {"authorization": bearer["value"]} if bearer else {}


class Login:
    """The address of an API server, and the credentials for it. Several threads may use it at once."""

    def __init__(self, settings: Kubernetes) -> None:
        """Contacts nothing but the kubeconfig's credential plug-in."""
        self._settings = settings
        self.credentials = _read_credentials(settings, settings.context)
        self.namespace = settings.namespace or self.credentials.namespace
        self.server: str = self.credentials.configuration.host
        self._renewing = threading.Lock()
        self.last_failure_at = -math.inf
        """When a connection last failed, on the monotonic clock."""

    def send(self, method: str, path: str, body: object, content_type: str) -> tuple[int, bytes]:
        """Send one request, and return the answer's status and body. Raises `Unreachable`."""
        credentials = self.credentials
        headers = credentials.headers | {"Accept": "application/json", "Content-Type": content_type}
        try:
            address = self.server + path
            answer = credentials.http.request(method, address, headers, body, _request_timeout=_CONNECT_AND_READ_S)
            return answer.status, answer.read()
        except (ApiException, urllib3.exceptions.HTTPError, OSError) as error:
            raise self.connection_error(error) from error

    def renewing(self, action: Callable[[], Result]) -> Result:
        """Call an action. If the credentials are refused, read them anew and call it once more.

        That runs a plug-in again, whether it gives tokens or certificates, and finds a login that the user has renewed.
        """
        used = self.credentials
        try:
            return action()
        except Refused as refusal:
            if refusal.code != 401:
                raise
        with self._renewing:
            if self.credentials is used:
                renewed = _read_credentials(self._settings, used.context)
                if renewed.configuration.host != self.server:
                    raise VgpubenchError(f"The kubeconfig's context {used.context} no longer leads to {self.server}.")
                self.credentials = renewed
        return action()

    def connection_error(self, error: Exception) -> VgpubenchError:
        """What to raise when a connection has failed. Trying again cannot mend a certificate."""
        self.last_failure_at = time.monotonic()
        cause = str(error.__cause__ or getattr(error, "reason", None) or error).strip()
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            mend = "Check the kubeconfig's `certificate-authority`."
            return VgpubenchError(f"The certificate of the API server {self.server} is not trusted: {cause}. {mend}")
        return Unreachable(f"The API server {self.server} does not answer: {cause}")

    def close(self) -> None:
        self.credentials.http.close()


def _read_credentials(settings: Kubernetes, context: str | None) -> Credentials:
    configuration = Configuration()
    files = _kubeconfig_files(settings)
    is_in_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    if not files and is_in_a_pod and context is None:
        namespace = _load_service_account(configuration)
    else:
        context, namespace = _load_kubeconfig(configuration, files, context)
    configuration.refresh_api_key_hook = None  # it would run the plug-in for each request in a token's last minutes
    configuration.retries = False
    configuration.connection_pool_maxsize = _CONNECTIONS
    if not configuration.verify_ssl:  # the kubeconfig asks for that
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    return Credentials(configuration, RESTClientObject(configuration), context, namespace)


def _load_service_account(configuration: Any) -> str:
    """Returns the pod's namespace."""
    try:
        load_incluster_config(configuration)
        return _OWN_NAMESPACE.read_text(encoding="utf-8").strip()
    except (ConfigException, OSError) as error:
        mend = "Set `automountServiceAccountToken: true` in it, or give it a kubeconfig."
        raise InputError(f"This pod's service account cannot be read: {error} {mend}") from error


def _load_kubeconfig(configuration: Any, files: list[Path], context: str | None) -> tuple[str, str]:
    """Returns the context and its namespace."""
    if not files:
        raise InputError("There is no kubeconfig. Set KUBECONFIG, or `kubernetes.kubeconfig` in the lab file.")
    names = os.pathsep.join(map(str, files))
    try:
        merged = KubeConfigMerger(names)
        context = _choose_context(merged, context, names)
        loader = KubeConfigLoader(
            merged.config,
            context,
            config_base_path=None,
            config_persister=merged.save_changes,  # an OIDC provider takes each refresh token only once
            temp_file_path=_folder_for_keys(),
        )
        with _failing_on_logged_errors():
            loader.load_and_set(configuration)
    except VgpubenchError:
        raise
    except Exception as error:  # the library checks little, and fails in many ways on a file that is not one
        raise InputError(f"The kubeconfig {names} cannot be used: {error}") from error
    return context, loader.current_context["context"].get("namespace") or "default"


@cache
def _folder_for_keys() -> str:
    """The library writes a kubeconfig's keys to files. Those of a run that was killed are removed by the next."""
    folder = ScratchFolder()
    atexit.register(folder.remove)
    return str(folder.path)


def _kubeconfig_files(settings: Kubernetes) -> list[Path]:
    """Those that exist and hold something."""
    if settings.kubeconfig is not None:
        if not settings.kubeconfig.is_file():
            raise InputError(f"There is no file {settings.kubeconfig}. Check `kubernetes.kubeconfig` in the lab file.")
        return [settings.kubeconfig]
    names = os.environ.get("KUBECONFIG") or "~/.kube/config"
    files = [Path(name).expanduser() for name in names.split(os.pathsep)]
    return [file for file in files if file.is_file() and file.stat().st_size > 0]


def _choose_context(merged: KubeConfigMerger, named: str | None, files: str) -> str:
    """Where several files name a current context, kubectl takes the first file's and the library the last's."""
    current = [file["current-context"] for file in merged.config_files.values() if file.get("current-context")]
    context = named or next(iter(current), None)
    known = [each["name"] for each in merged.config["contexts"].value]
    if context is None or context not in known:
        lack = "no current context" if context is None else f"no context {context!r}"
        choices = ", ".join(known) or "none"
        raise InputError(f"The kubeconfig {files} has {lack}. Set `kubernetes.context` to one that it has: {choices}.")
    return context


@contextmanager
def _failing_on_logged_errors() -> Iterator[None]:
    """The library only logs the failure of a credential plug-in, and would go on as the anonymous user."""
    messages: list[str] = []
    this_thread = threading.get_ident()

    def keep_from_the_log(record: logging.LogRecord) -> bool:
        is_the_failure = record.thread == this_thread and record.levelno >= logging.ERROR
        if is_the_failure:
            messages.append(record.getMessage())
        return not is_the_failure

    logging.root.addFilter(keep_from_the_log)
    try:
        yield
    finally:
        logging.root.removeFilter(keep_from_the_log)
    if messages:
        cause = messages[0].rstrip(".")
        raise VgpubenchError(f"The kubeconfig's credential plug-in has failed: {cause}. Log in to the cluster again.")
