"""What a pod sees of its image and its node."""

from vgpubench.hosts.software import ImageRecipe
from vgpubench.platforms.kubernetes.nodes import GB
from vgpubench.platforms.kubernetes.pod import Pod
from vgpubench.platforms.kubernetes.tools import tool
from vgpubench.schema.base import Frozen


class PodFacts(Frozen):
    """What `in_pod/facts.py` prints."""

    python: tuple[int, int]
    machine: str
    libc: tuple[str, str]
    """Its name and version. Both are empty if it is not glibc."""
    cuda: str | None
    modules: tuple[str, ...]
    """Those of the recipe's extra packages that the image has."""
    processor: str
    memory_kib: int
    """The node's."""
    cores: tuple[tuple[int, ...], ...]
    """The hardware threads of each of the node's physical cores."""
    allowed_threads: tuple[int, ...]
    """Those on which the pod may run."""

    @property
    def memory_gb(self) -> int:
        return self.memory_kib * 1024 // GB


def read_facts(pod: Pod, image: ImageRecipe) -> PodFacts:
    packages = image.extra_packages.packages if image.extra_packages else ()
    result = pod.run(tool("facts", *(package.module for package in packages)))
    return PodFacts.model_validate_json(result.check(f"run the python3 of {image.base}").out)
