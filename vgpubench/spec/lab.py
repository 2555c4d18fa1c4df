"""The lab file: where things run."""

import re
from functools import cache
from ipaddress import IPv4Address, IPv4Network
from typing import Annotated, Any, Literal, Self, TypeVar, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from vgpubench.errors import InputError
from vgpubench.plugins import platform_names
from vgpubench.proxy import Proxy
from vgpubench.schema.records import Hardware
from vgpubench.spec.disturbance import DEFAULT_PERCENT, DisturbanceLimit
from vgpubench.spec.fields import ONE_OR_MANY, FilePath, Interface, Section, distinct, duration_in, one_of, with_unit
from vgpubench.spec.lab_fields import (
    Address,
    GuestAddress,
    HttpsUrl,
    ImageName,
    Mountable,
    Names,
    PciAddress,
    PoolName,
    ProxyUrl,
    Text,
    Thumbprint,
    UserName,
    VariableName,
)
from vgpubench.spec.parsing import Located
from vgpubench.spec.platforms import keys_of
from vgpubench.spec.scenario import Scenario, VmSize

S = TypeVar("S", bound=Section)

GpuProvider = Literal["tensorrt", "tensorrt-plan", "cuda", "pytorch"]


def _not_the_cpu(provider: object) -> object:
    if isinstance(provider, str) and provider.strip().lower() == "cpu":
        raise ValueError("cpu is already the provider of CPU tenants, and cannot serve a GPU. Remove this line.")
    return provider


LabProvider = Annotated[GpuProvider, one_of(get_args(GpuProvider)), BeforeValidator(_not_the_cpu, GpuProvider)]


class GpuPlace(Section):
    """Where scenarios of one GPU mode run, if not where the others do."""

    host: Text | None = None
    gpu_address: PciAddress | None = None


class Vsphere(Section):
    """A vCenter or an ESXi host, and the pool of VMs that we keep there."""

    misplaced_keys = {"password": "Put it in an environment variable, and name that as `password_env`."}

    url: HttpsUrl
    user: UserName
    password_env: VariableName = "VGPUBENCH_VSPHERE_PASSWORD"
    insecure: bool = False
    ca_file: FilePath | None = None
    thumbprint: Thumbprint | None = None
    host: Text | None = None
    hosts: Names = ()
    gpu_address: PciAddress | None = None
    mig: GpuPlace = GpuPlace()
    time_sliced: GpuPlace = GpuPlace()
    passthrough: GpuPlace = GpuPlace()
    ssh_user: UserName = "root"
    """For `vgpubench host`, which logs in to ESXi itself."""
    template: Text | None = None
    vms: Names = ()
    """Existing VMs to adopt, instead of cloning."""
    datastore: Text | None = None
    network: Text | None = None
    folder: Text | None = None
    resource_pool: Text | None = None
    nic_address: PciAddress | None = None
    """The adapter for a scenario's `vm.nic`, where a host offers several."""
    nic_network: Text | None = None
    """The port group of an SR-IOV adapter."""
    pool: PoolName | None = None
    """Names your set of VMs. By default it is made from your login here and `user`."""
    addresses: Annotated[tuple[GuestAddress, ...], ONE_OR_MANY, AfterValidator(distinct)] = ()
    """Static addresses with their prefix, one for each VM, instead of DHCP."""
    gateway: IPv4Address | None = None
    dns: Annotated[tuple[IPv4Address, ...], ONE_OR_MANY] = ()
    ssh_key_file: FilePath | None = None
    """An RSA or ECDSA key for `ssh_user` on ESXi, instead of `ssh.key_file`."""
    ssh_password_env: VariableName | None = None
    """The variable that holds the password of `ssh_user` on ESXi, instead of a key."""
    disk_gb: Annotated[int, with_unit("g|gb|gib"), Field(ge=1, le=63_488)] | None = None
    """The size that a clone's disk is extended to. Without it, a new clone's is extended to 100 GB."""

    @property
    def all_hosts(self) -> tuple[str, ...]:
        """Every ESXi host that the section names, once each."""
        names = (self.host, *self.hosts, self.mig.host, self.time_sliced.host, self.passthrough.host)
        return tuple(dict.fromkeys(filter(None, names)))

    def place_for(self, profile_type: str) -> tuple[tuple[str, ...], str | None]:
        """The hosts to try for tenants with this type of profile, and the GPU's address if one is named."""
        places = {"mig": self.mig, "time-sliced": self.time_sliced, "passthrough": self.passthrough}
        own = places.get(profile_type, GpuPlace())
        if own.host:
            return (own.host,), own.gpu_address
        hosts = (self.host,) if self.host else self.hosts
        return hosts, own.gpu_address or self.gpu_address

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        trust = [key for key in ("insecure", "ca_file", "thumbprint") if getattr(self, key)]
        if len(trust) > 1:
            raise Located((trust[1],), f"set only one of {' and '.join(trust)}.")
        if self.host and self.hosts:
            raise Located(("hosts",), "set only one of host and hosts.")
        if self.template and self.vms:
            raise Located(("vms",), "set only one of template, to clone VMs, and vms, to adopt them.")
        if self.vms and self.addresses:
            raise Located(("addresses",), "adopted VMs keep their own addresses.")
        if self.vms and self.disk_gb:
            raise Located(("disk_gb",), "adopted VMs keep their own disks.")
        if self.ssh_key_file and self.ssh_password_env:
            raise Located(("ssh_password_env",), "set only one of ssh_key_file and ssh_password_env.")
        for key in ("gateway", "dns"):
            if getattr(self, key) and not self.addresses:
                raise Located((key,), "this needs `addresses`; DHCP sets its own.")
        return self


class Login(Section):
    """An SSH login. What is not set comes from `~/.ssh/config` and the SSH agent."""

    misplaced_keys = {"password": "Logins use SSH keys. Name one as `key_file`, or load it into the SSH agent."}

    user: UserName | None = None
    key_file: FilePath | None = None
    port: int | None = Field(None, ge=1, le=65535)
    jump_host: Address | None = None
    """`[user@]host[:port]`."""


class Ssh(Login):
    """How to log in to every guest and bare-metal machine."""

    sudo_password_env: VariableName | None = None
    """The variable that holds sudo's password, where it asks for one."""
    work_dir: Mountable = ".cache"
    """Each machine keeps models and logs in `vgpubench-agent` under it. Relative to the user's home."""
    timeout_s: Annotated[int, duration_in("s")] = Field(600, ge=5, le=86_400)
    """How long a machine may be unreachable, and how long its agent outlives a silent controller."""


class Machine(Login):
    """A bare-metal machine. Its own login keys come before those of `ssh`."""

    address: Address
    gpu_address: PciAddress | None = None


class Drivers(Section):
    """NVIDIA's files that need a login to download, for the playbooks to install."""

    grid_installer: FilePath | None = None
    """NVIDIA's vGPU guest driver, a `.run` or `.deb` file."""
    license_token: FilePath | None = None
    """The client configuration token from NVIDIA's licence server."""
    datacenter_installer: FilePath | None = None
    """The bare-metal driver's `.run` file. Without one, the distribution's package is installed."""
    esxi_bundle: FilePath | None = None
    """NVIDIA AI Enterprise's host driver, the `NVD-AIE` `.zip`."""
    esxi_daemon: FilePath | None = None
    """The `nvd-gpu-mgmt-daemon` `.zip` that comes with that driver."""


_TAGGED_IMAGE = re.compile(r"(?P<image>[^@]+):(?P<tag>[\w.-]+)")


class Container(Section):
    """The image in which inference tenants run on lab machines, and how it gets there."""

    triton_image: ImageName = "nvcr.io/nvidia/tritonserver"
    triton_tag: ImageName = "25.06-py3"
    registry: ImageName | None = None
    """Machines pull the image from here, instead of receiving it over SSH."""
    build_on: Address | None = None
    """A lab machine that builds the image, instead of this computer."""
    provider: LabProvider = "tensorrt"
    """The provider on lab machines' GPUs, where the lab's own `provider` is not set."""
    pinned_memory_mb: Annotated[int, with_unit("m|mb|mib")] = Field(1024, ge=0)
    cuda_memory_mb: Annotated[int, with_unit("m|mb|mib")] = Field(256, ge=0)
    """Triton's memory pools. Some vGPU guests need 0."""

    @model_validator(mode="before")
    @classmethod
    def _takes_the_images_tag(cls, keys: Any) -> Any:
        """Let `triton_image` end in its tag, as it does in `docker pull`."""
        if not isinstance(keys, dict) or not isinstance(keys.get("triton_image"), str):
            return keys
        tagged = _TAGGED_IMAGE.fullmatch(keys["triton_image"].strip())
        if tagged is None:
            return keys
        if keys.get("triton_tag", tagged["tag"]) != tagged["tag"]:
            raise ValueError("`triton_image` ends in a tag, and `triton_tag` gives another. Keep one of them.")
        return keys | {"triton_image": tagged["image"], "triton_tag": tagged["tag"]}


class Datasets(Section):
    """Labelled data, for workloads that name no data set of their own."""

    imagenet: FilePath | None = None
    """For `resnet50`: a folder of images, with `val_map.txt` or class folders."""
    squad: FilePath | None = None
    """For the BERTs: a SQuAD v1.1 JSON file."""


class Training(Section):
    """The image and the networks of training tenants on lab machines."""

    image: ImageName = "nvcr.io/nvidia/pytorch"
    tag: ImageName = "25.06-py3"
    interfaces: dict[Interface, Interface] = {}
    """This lab's interfaces, by the names that scenarios use."""
    rdma_subnet: IPv4Network | None = None
    """Gives each VM's RDMA adapter an address, where that network has no DHCP."""


class Llm(Section):
    """The images of the tenants that serve language models on lab machines."""

    vllm_image: ImageName = "vllm/vllm-openai:v0.19.1"
    """The default is the last release whose image has CUDA 12. Later ones need the driver R580."""
    cpu_image: ImageName = "python:3.12-slim-bookworm"
    """llama.cpp comes from the controller's cache, and runs in this image."""


class Lab(Section):
    """Where scenarios run. An empty lab is this computer."""

    vsphere: Vsphere | None = None
    ssh: Ssh = Ssh()
    bare_metal: Annotated[tuple[Machine, ...], ONE_OR_MANY] = ()
    drivers: Drivers = Drivers()
    container: Container = Container()
    datasets: Datasets = Datasets()
    training: Training = Training()
    vm: VmSize = VmSize()
    """Overrides the scenarios' size."""
    proxy: ProxyUrl | None = None
    """For downloads, apt and Docker."""
    no_proxy: Annotated[tuple[Text, ...], ONE_OR_MANY] = ()
    rehearsal: bool = False
    """Serve on the CPU whatever the tenants are, and label every record a rehearsal."""
    provider: LabProvider | None = None
    """What computes behind Triton, for workloads that name no provider. Only `pytorch` also applies to CPU tenants."""
    disturbance_limit: DisturbanceLimit = DEFAULT_PERCENT
    """The percentage of a tenant's cores that other work may take before a measurement is made again, or `off`."""
    llm: Llm = Llm()

    @property
    def is_this_computer(self) -> bool:
        """Whether the lab names nothing else to run on."""
        return self.vsphere is None and not self.bare_metal and not self._plug_in_sections()

    def section(self, section_type: type[S]) -> S | None:
        """A plug-in platform's own section, or None if the lab file has none."""
        for section in self._plug_in_sections():
            if isinstance(section, section_type):
                return section
        return None

    def _plug_in_sections(self) -> list[Section]:
        return [value for key, value in self if key not in Lab.model_fields and value is not None]

    def login_for(self, address: str) -> Login | None:
        """The login keys that the lab gives this machine, beside those of `ssh`."""
        for machine in self.bare_metal:
            if machine.address == address:
                return machine
        return None

    @property
    def password_variables(self) -> list[str]:
        """The environment variables in which the lab's passwords are looked for."""
        variables = [self.ssh.sudo_password_env]
        if self.vsphere is not None:
            variables += [self.vsphere.password_env, self.vsphere.ssh_password_env]
        return [variable for variable in variables if variable]

    @property
    def private_names(self) -> list[str]:
        """The names of the lab's servers and users, which must be taken out of logs that are sent to others."""
        names = [self.container.build_on, self.container.registry, urlsplit(self.proxy or "").hostname]
        for login in (self.ssh, *self.bare_metal):
            names.append(login.user)
            names += re.split("[@:]", login.jump_host or "")
        for image in (self.container.triton_image, self.training.image):
            registry = image.partition("/")[0]
            names.append(registry)
        for key in self.llm.model_fields_set:  # the defaults are on Docker Hub, and name no server
            names.append(getattr(self.llm, key).partition("/")[0])
        if self.vsphere is not None:
            names.append(urlsplit(self.vsphere.url).hostname)
            names += re.split(r"[@\\]", self.vsphere.user)
            names += self.vsphere.all_hosts
        return [name for name in names if name and not name.isdigit()]  # a jump host's port is no name

    @property
    def proxy_environment(self) -> dict[str, str]:
        """The variables that send apt, Docker and pip through the proxy on a lab machine."""
        if self.proxy is None:
            return {}
        direct = ",".join(("localhost", "127.0.0.1", *self.no_proxy))
        return {"http_proxy": self.proxy, "https_proxy": self.proxy, "no_proxy": direct}

    @property
    def download_proxy(self) -> Proxy:
        """For downloads on this computer. It has both spellings, so that neither of the user's own can win."""
        in_capitals = {name.upper(): value for name, value in self.proxy_environment.items()}
        return self.proxy_environment | in_capitals


def uses_gpu(scenario: Scenario, lab: Lab) -> bool:
    """Whether the scenario computes on a GPU in this lab. A rehearsal computes on the CPU."""
    return hardware_of(scenario, lab) == "gpu"


def hardware_of(scenario: Scenario, lab: Lab) -> Hardware:
    """What the scenario's records say that it ran on."""
    if lab.rehearsal:
        return "rehearsal"
    return "cpu" if scenario.on_cpu else "gpu"


@cache
def lab_type() -> type[Lab]:
    """What a lab file is checked against: `Lab`, with a key for each plug-in platform that has a section."""
    sections: dict[str, Any] = {}
    for platform in platform_names():
        section_type = keys_of(platform).lab_section
        if section_type is None:
            continue
        key = platform.replace("-", "_")
        if hasattr(Lab, key) or key in Lab.model_fields:
            raise InputError(f"The platform {platform} cannot have a section: a lab's `{key}` means something else.")
        sections[key] = (section_type | None, None)
    if not sections:
        return Lab
    return create_model("Lab", __base__=Lab, **sections)
