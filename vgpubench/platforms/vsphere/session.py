"""The connection to vCenter or ESXi: a login that renews itself, bulk property reads, and waits for tasks."""

import contextlib
import getpass
import os
import socket
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.parse import urlsplit
from xml.parsers.expat import ExpatError

from pyVim.connect import SmartStubAdapter
from pyVmomi import vim, vmodl

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.interrupts import pause
from vgpubench.platforms.vsphere.certificates import ssl_context
from vgpubench.platforms.vsphere.faults import error_for
from vgpubench.platforms.vsphere.state import MoRef
from vgpubench.spec.lab import Vsphere
from vgpubench.wording import password_variable

T = TypeVar("T")
Properties = dict[str, Any]
"""One managed object's properties, by path. A property that is not set is left out."""

TASK_LIMIT_S = 600
_CALL_TIMEOUT_S = 120
_IDLE_CONNECTION_S = 20
"""How long an idle connection is reused. The server drops idle connections, and a change is not sent twice."""
_READ_ATTEMPTS = 3
_PAGE_SIZE = 10_000
"""Objects in one reply. Unless it is told a size, vCenter pages at 100."""
_CONNECTION_ERRORS = (OSError, HTTPException, ExpatError)
_Collector = vmodl.query.PropertyCollector


class Session:
    """A logged-in session. Its methods raise `VgpubenchError` for a fault or a broken connection.

    A `purpose` says what a call is for, and completes the message "Cannot ..." if it fails.
    """

    def __init__(self, config: Vsphere) -> None:
        self._config = config
        self.password = _password(config)
        self._stub, self.content = _connect(config)
        self.call(f"log in to {config.url} as {config.user}", self._log_in)

    def close(self) -> None:
        """Log out, if the server can still be reached."""
        with contextlib.suppress(vmodl.MethodFault, *_CONNECTION_ERRORS):
            self.content.sessionManager.Logout()
        self._stub.DropConnections()

    def call(self, purpose: str, request: Callable[[], T], attempts: int = 1) -> T:
        """Make a request, and return its reply. A broken connection is tried up to `attempts` times.

        Only reads may have several attempts: a change whose reply was lost may have been made.
        """
        attempts_left = attempts
        while True:
            try:
                return self._call_logged_in(request)
            except vmodl.MethodFault as fault:
                raise error_for(purpose, fault) from fault
            except _CONNECTION_ERRORS as error:
                self._stub.DropConnections()
                attempts_left -= 1
                if attempts_left == 0:
                    raise VgpubenchError(
                        f"Cannot {purpose}: the connection to {self._config.url} broke ({error}). "
                        "It is safe to run the command again."
                    ) from error
                time.sleep(1)

    def read_all(self, paths_by_type: Mapping[type, Sequence[str]]) -> dict[MoRef, Properties]:
        """Read properties of every object of these types. The number of calls does not grow with the objects."""

        def read_through_view() -> dict[MoRef, Properties]:
            recursive = True
            view = self.content.viewManager.CreateContainerView(self.content.rootFolder, list(paths_by_type), recursive)
            traversal = _Collector.TraversalSpec(type=vim.view.ContainerView, path="view", skip=False)
            view_contents = _Collector.ObjectSpec(obj=view, skip=True, selectSet=[traversal])
            objects = self._retrieve([view_contents], paths_by_type)
            view.DestroyView()
            return objects

        return self.call("read the inventory", read_through_view, _READ_ATTEMPTS)

    def read(self, refs: Sequence[MoRef], paths: Sequence[str]) -> dict[MoRef, Properties]:
        """Read properties of these objects, which are of one type. One that has been deleted is left out."""

        def read_existing() -> dict[MoRef, Properties]:
            remaining = list(refs)
            while remaining:
                object_specs = [_Collector.ObjectSpec(obj=ref) for ref in remaining]
                try:
                    return self._retrieve(object_specs, {type(remaining[0]): paths})
                except vmodl.fault.ManagedObjectNotFound as fault:
                    if fault.obj not in remaining:
                        raise
                    remaining.remove(fault.obj)
            return {}

        return self.call("read the inventory", read_existing, _READ_ATTEMPTS)

    def read_property(self, ref: MoRef, path: str) -> Any:
        """Read one property of one object. None if it is not set, or the object has been deleted."""
        properties = self.read([ref], [path]).get(ref, {})
        return properties.get(path)

    def run_task(self, purpose: str, start: Callable[[], MoRef], limit_s: float = TASK_LIMIT_S) -> None:
        """Start a task, and wait for it to succeed."""
        task = self.call(purpose, start)
        self.task_results({task: purpose}, limit_s)

    def task_results(self, purposes: Mapping[MoRef, str], limit_s: float) -> dict[MoRef, Any]:
        """Wait for tasks to succeed, and return each one's result. `purposes` has the tasks as its keys.

        A failure is raised only when all have ended, so that none is left running.
        """
        results = {}
        for task, info in self.wait_for_tasks(purposes, limit_s).items():
            if info.state == "error":
                raise error_for(purposes[task], info.error)
            results[task] = info.result
        return results

    def wait_for_tasks(self, purposes: Mapping[MoRef, str], limit_s: float) -> dict[MoRef, Any]:
        """Wait for tasks to end, well or not, and return each one's `TaskInfo`. A deleted task is left out."""
        ended: dict[MoRef, Any] = {}
        pending = list(purposes)

        def poll() -> bool:
            tasks = self.read(pending, ["info"])
            pending.clear()
            for task, properties in tasks.items():
                info = properties["info"]
                if info.state in ("success", "error"):
                    ended[task] = info
                else:
                    pending.append(task)
            return not pending

        all_ended = wait_until(poll, limit_s)
        if not all_ended:
            raise VgpubenchError(
                f"Cannot {purposes[pending[0]]}: vSphere has not finished after {limit_s:g} s. "
                "See the task in the vSphere client, then run the command again."
            )
        return ended

    def _log_in(self) -> None:
        self.content.sessionManager.Login(self._config.user, self.password)

    def _call_logged_in(self, request: Callable[[], T]) -> T:
        """Make a request. If the login has expired, log in again and repeat it."""
        try:
            return request()
        except vim.fault.NotAuthenticated:
            self._log_in()
            return request()

    def _retrieve(
        self, object_specs: list[Any], paths_by_type: Mapping[type, Sequence[str]]
    ) -> dict[MoRef, Properties]:
        """Ask the property collector, and gather all the pages of its reply."""
        property_specs = []
        for object_type, paths in paths_by_type.items():
            property_specs.append(_Collector.PropertySpec(type=object_type, pathSet=list(paths)))
        filter_spec = _Collector.FilterSpec(objectSet=object_specs, propSet=property_specs)

        collector = self.content.propertyCollector
        page = collector.RetrievePropertiesEx([filter_spec], _Collector.RetrieveOptions(maxObjects=_PAGE_SIZE))
        objects = {}
        while page is not None:
            for content in page.objects:
                objects[content.obj] = _properties_of(content)
            if not page.token:
                break
            page = collector.ContinueRetrievePropertiesEx(page.token)
        return objects


def wait_until(condition: Callable[[], bool], limit_s: float) -> bool:
    """Poll the condition, ever less often. Return whether it came to hold within the limit."""
    deadline = time.monotonic() + limit_s
    pause_s = 0.1
    while not condition():
        if time.monotonic() > deadline:
            return False
        pause(pause_s)
        pause_s = min(pause_s * 1.5, 3)
    return True


def _password(config: Vsphere) -> str:
    """The password from the environment, or else from the terminal."""
    password = os.environ.get(config.password_env)
    if password:
        return password
    if not sys.stdin or not sys.stdin.isatty():
        variable = password_variable(config.password_env, "vsphere.password_env")
        raise InputError(f"The password of {config.user} is needed. Set {variable}.")
    return getpass.getpass(f"Password of {config.user} at {config.url}: ")


def _connect(config: Vsphere) -> tuple[Any, Any]:
    """Connect without logging in. Return pyvmomi's SOAP stub and the server's `ServiceContent`."""
    url = urlsplit(config.url)
    host = str(url.hostname)
    port = url.port or 443
    context = ssl_context(config, host, port)
    is_ipv6 = ":" in host

    default_timeout_s = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_CALL_TIMEOUT_S)  # pyvmomi's version probe takes no timeout
    try:
        stub = SmartStubAdapter(
            f"[{host}]" if is_ipv6 else host,
            port,
            sslContext=context,
            httpConnectionTimeout=_CALL_TIMEOUT_S,
            connectionPoolTimeout=_IDLE_CONNECTION_S,
        )
        return stub, vim.ServiceInstance("ServiceInstance", stub).RetrieveContent()
    except Exception as error:  # pyvmomi raises a bare Exception for this
        raise VgpubenchError(f"{config.url} does not answer as vCenter or ESXi: {error}") from error
    finally:
        socket.setdefaulttimeout(default_timeout_s)


def _properties_of(content: Any) -> Properties:
    """The properties in an `ObjectContent`."""
    for missing in content.missingSet:
        if isinstance(missing.fault, vim.fault.NotAuthenticated):  # an expired login shows here, and not as a fault
            raise missing.fault
    return {item.name: item.val for item in content.propSet}
