"""What scenarios may ask of Kubernetes, and the lab file's `kubernetes` section."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from vgpubench.spec.fields import ONE_OR_MANY, FilePath, Section, distinct, duration_in, with_unit
from vgpubench.spec.lab_fields import Text
from vgpubench.spec.parsing import Located
from vgpubench.spec.platforms import PlatformKeys

NAME = "kubernetes"

_DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_LABEL_VALUE = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_OBJECT_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"


def _short_name(text: str) -> str:
    if not re.fullmatch(_DNS_LABEL, text):
        raise ValueError(f"{text!r} cannot be a name here. Use at most 63 lower-case letters, digits and hyphens.")
    return text


def _object_name(text: str) -> str:
    if not re.fullmatch(_OBJECT_NAME, text):
        raise ValueError(f"{text!r} cannot be a name in Kubernetes. Use lower-case letters, digits, hyphens and dots.")
    return text


def _qualified_name(text: str) -> str:
    if not re.fullmatch(rf"({_OBJECT_NAME}/)?{_LABEL_VALUE}", text):
        raise ValueError(f"{text!r} must look like example.com/name, or like name.")
    return text


def _label_value(text: str) -> str:
    if text and not re.fullmatch(_LABEL_VALUE, text):
        raise ValueError(f"{text!r} cannot be a label's value. Use at most 63 letters, digits and . _ -")
    return text


ShortName = Annotated[str, AfterValidator(_short_name)]
ObjectName = Annotated[str, AfterValidator(_object_name)]
QualifiedName = Annotated[str, AfterValidator(_qualified_name)]
Labels = dict[QualifiedName, Annotated[str, AfterValidator(_label_value)]]


class Toleration(Section):
    """A taint of the nodes that our pods may ignore, as a pod's spec writes it."""

    key: QualifiedName | None = None
    operator: Literal["Equal", "Exists"] | None = None
    """`Equal` if there is a value, and otherwise `Exists`."""
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None

    @model_validator(mode="after")
    def _is_valid_in_a_pod(self) -> Self:
        if self.value is not None and self.operator == "Exists":
            raise Located(("value",), "`operator: Exists` takes no value.")
        if self.key is None and self.operator != "Exists":
            raise Located((), "give the taint's `key`, or `operator: Exists` for all taints.")
        return self


class Kubernetes(Section):
    """A cluster, and the nodes of it on which tenants may run."""

    kubeconfig: FilePath | None = None
    """Instead of `KUBECONFIG`, `~/.kube/config` or, inside a pod, its service account."""
    context: Text | None = None
    """Instead of the kubeconfig's current one."""
    namespace: ShortName | None = None
    """Instead of the context's."""
    nodes: Annotated[tuple[ObjectName, ...], ONE_OR_MANY, AfterValidator(distinct)] = ()
    selector: Labels = {}
    """The labels of the nodes to use. Without this and `nodes`, any node may be used."""
    tolerations: Annotated[tuple[Toleration, ...], ONE_OR_MANY] = ()
    runtime_class: ObjectName | None = None
    """For the pods that have GPUs, where NVIDIA's runtime is not the nodes' default."""
    priority_class: ObjectName | None = None
    pull_secret: ObjectName | None = None
    storage_class: ObjectName | None = None
    """Keeps models on a volume for each node, so that later runs find them there."""
    storage_gb: Annotated[int, with_unit("g|gb|gib"), Field(ge=1, le=100_000)] = 200
    keep_days: Annotated[float, duration_in("d")] = Field(7, gt=0, le=3650)
    """How long a volume outlives its last run."""
    labels: Labels = {}
    annotations: dict[QualifiedName, str] = {}
    """These and `labels` are put on every pod."""
    rdma_resource: QualifiedName | None = None
    """The resource that gives a training pod its RDMA adapters, such as `rdma/rdma_shared_device_a`."""
    run_as_user: int | None = Field(None, ge=1, le=2**31 - 1)
    """The user id in our pods. It is 1000 unless set, and on OpenShift the namespace's own."""
    owner: ShortName | None = None
    """Names what is yours in a namespace that others use too. By default it is made from this computer's name."""
    timeout_s: Annotated[int, duration_in("s")] = Field(600, ge=5, le=86_400)
    """How long the cluster may be unreachable, and how long our pods outlive a silent controller."""
    reconfigure: bool = False
    """Allows us to change a node's MIG layout through the MIG manager, and to restore it afterwards."""

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if self.nodes and self.selector:
            raise Located(("selector",), "set only one of nodes and selector.")
        if self.reconfigure and not self.nodes and not self.selector:
            raise Located(("reconfigure",), "name the nodes that may be changed, with `nodes` or `selector`.")
        for key in ("storage_gb", "keep_days"):
            if key in self.model_fields_set and self.storage_class is None:
                raise Located((key,), "this needs `storage_class`.")
        return self


KEYS = PlatformKeys(
    profile_types=("mig", "whole", "cpu"),
    title="Kubernetes",
    has_rdma=True,
    sharing_modes=("time-slice", "mps"),
    provision_s=45,
    layout_change_s=45,
    lab_section=Kubernetes,
)
