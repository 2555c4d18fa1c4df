"""Finds the cluster and the user's credentials as kubectl does, and sends requests with them."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.exceptions import ApiException
from kubernetes.client.rest import RESTClientObject
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.tenants import Unreachable
from vgpubench.platforms.kubernetes.keys import Kubernetes

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_CONNECT_AND_READ_S = (10, 60)
_CONNECTIONS = 32


class Login:
    """The address of an API server, and the credentials for it. Several threads may use it at once."""

    def __init__(self, settings: Kubernetes) -> None:
        """Contacts nothing but the kubeconfig's credential plug-in."""
        self.configuration = Configuration()
        files = _kubeconfig_files(settings)
        is_in_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ
        if not files and is_in_a_pod and settings.context is None:
            default_namespace = self._load_service_account()
        else:
            default_namespace = self._load_kubeconfig(files, settings.context)
        self.namespace = settings.namespace or default_namespace
        self.server: str = self.configuration.host
        self.configuration.retries = False
        self.configuration.connection_pool_maxsize = _CONNECTIONS
        if not self.configuration.verify_ssl:  # the kubeconfig asks for that
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        self._http = RESTClientObject(self.configuration)
        self._refreshing = threading.Lock()

    def headers(self) -> dict[str, str]:
        """Those that say who we are. A token that has expired is renewed."""
        with self._refreshing, _failing_on_logged_errors():
            bearer = self.configuration.auth_settings().get("BearerToken")
        return {"authorization": bearer["value"]} if bearer else {}

    def send(self, method: str, path: str, body: object, content_type: str) -> tuple[int, bytes]:
        """Send one request, and return the answer's status and body. Raises `Unreachable`."""
        headers = self.headers() | {"Accept": "application/json", "Content-Type": content_type}
        try:
            answer = self._http.request(method, self.server + path, headers, body, _request_timeout=_CONNECT_AND_READ_S)
            return answer.status, answer.read()
        except (ApiException, urllib3.exceptions.HTTPError, OSError) as error:
            raise self.connection_error(error) from error

    def connection_error(self, error: Exception) -> VgpubenchError:
        """What to raise when a connection has failed. Trying again cannot mend a certificate."""
        cause = str(error.__cause__ or getattr(error, "reason", None) or error).strip()
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            mend = "Check the kubeconfig's `certificate-authority`."
            return VgpubenchError(f"The certificate of the API server {self.server} is not trusted: {cause}. {mend}")
        return Unreachable(f"The API server {self.server} does not answer: {cause}")

    def close(self) -> None:
        self._http.close()

    def _load_service_account(self) -> str:
        try:
            load_incluster_config(self.configuration)
            return _OWN_NAMESPACE.read_text(encoding="utf-8").strip()
        except (ConfigException, OSError) as error:
            mend = "Set `automountServiceAccountToken: true` in it, or give it a kubeconfig."
            raise InputError(f"This pod's service account cannot be read: {error} {mend}") from error

    def _load_kubeconfig(self, files: list[Path], context: str | None) -> str:
        """Returns the context's namespace."""
        if not files:
            raise InputError("There is no kubeconfig. Set KUBECONFIG, or `kubernetes.kubeconfig` in the lab file.")
        names = os.pathsep.join(map(str, files))
        try:
            merged = KubeConfigMerger(names)
            context = _choose_context(merged, context, names)
            loader = KubeConfigLoader(merged.config, context, config_base_path=None)
            with _failing_on_logged_errors():
                loader.load_and_set(self.configuration)
        except VgpubenchError:
            raise
        except Exception as error:  # the library checks little, and fails in many ways on a file that is not one
            raise InputError(f"The kubeconfig {names} cannot be used: {error}") from error
        namespace: str = loader.current_context["context"].get("namespace") or "default"
        return namespace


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
