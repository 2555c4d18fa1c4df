"""Puts the API server's refusals into words, each with its mend."""

import json
import re

from vgpubench.errors import VgpubenchError
from vgpubench.shipped import shipped

ROLE_MEND = f"Ask the cluster's administrator for the rights in {shipped('templates') / 'kubernetes-role.yaml'}."

_MENDS = {
    "exceeded quota": "Have the quota raised, or make the tenants smaller with `vm` in the lab file.",
    "failed quota": "Ask the cluster's administrator for a LimitRange with defaults for what the quota covers.",
    "RuntimeClass": "Check `kubernetes.runtime_class` in the lab file.",
    "PriorityClass": "Check `kubernetes.priority_class` in the lab file.",
    "security context constraint": "Check `kubernetes.run_as_user` in the lab file.",
    'namespaces "': "Check `kubernetes.namespace` in the lab file.",
}
"""By a part of the server's message. Its `reason` is `Forbidden` for nearly all of them."""
_LOGIN_MEND = "Log in to the cluster again, or check the kubeconfig's user."
_MESSAGE_CHARACTERS = 1000


class Refused(VgpubenchError):
    """The API server has answered a request with an error."""

    def __init__(self, doing: str, code: int, body: bytes) -> None:
        self.code = code
        """HTTP's status."""
        self.cause = _message_in(body).rstrip(".") or f"status {code}"
        super().__init__(f"Cannot {doing}: {self.cause}. {self._mend()}".strip())

    @property
    def is_denied_verb(self) -> bool:
        """Whether the user's roles do not allow the request."""
        return self.code == 403 and re.search(r'User ".*" cannot ', self.cause) is not None

    @property
    def is_from_a_limit_range(self) -> bool:
        return self.code == 403 and re.search(r"(usage|ratio) per (Container|Pod)", self.cause) is not None

    def _mend(self) -> str:
        if self.code == 401:
            return _LOGIN_MEND
        if self.is_denied_verb:
            return ROLE_MEND
        if self.is_from_a_limit_range:
            return "Have the namespace's LimitRange changed, or set the tenants' size with `vm` in the lab file."
        for part, mend in _MENDS.items():
            if part in self.cause:
                return mend
        return ""


def _message_in(body: bytes) -> str:
    """The message of a `Status`, or whatever a proxy has sent instead."""
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        return body.decode(errors="replace").strip()[:_MESSAGE_CHARACTERS]
