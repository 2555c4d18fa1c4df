"""How users give a scenario's shares of one GPU to pods of their own, through the GPU Operator. Pure."""

import json
import textwrap
from collections import Counter

from vgpubench.platforms.kubernetes.gpus import names
from vgpubench.platforms.kubernetes.gpus.assignments import is_one_replica
from vgpubench.schema.instructions import Instruction
from vgpubench.schema.sharing import SharingMode
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.sharing import MOST_MPS_CLIENTS

_ENTRY = "chosen"
_MIG_CONFIG_MAP = "custom-mig-config"
_PLUGIN_CONFIG_MAP = "device-plugin-config"


def instructions(scenario: Scenario) -> list[Instruction]:
    """The MIG manager's and the device plugin's configuration, and the limits of each sort of pod."""
    is_sliced = scenario.profiles[0].type == "mig"
    replicas = _replicas(scenario)
    if replicas is None:
        sentence = (
            "The device plugin's MPS divides only whole GPUs, into two or more equal parts. "
            "It cannot give these shares."
        )
        return [Instruction(sentence=sentence)]

    steps = []
    if is_sliced:
        steps += _mig_instructions(Counter(profile.name for profile in scenario.devices_per_host))
    elif scenario.board is not None and scenario.board.slices:
        steps.append(Instruction(sentence="If MIG is on, turn it off:", text=_label_for("all-disabled")))

    resources: Counter[tuple[str, int]] = Counter()
    for profile in scenario.per_host:
        resource = names.SLICE_RESOURCE_PREFIX + profile.name if is_sliced else names.GPU_RESOURCE
        resources[resource, profile.gpus] += 1
    if scenario.sharing is not None:
        ((resource, _),) = resources
        steps += _sharing_instructions(scenario.sharing, resource, replicas)
    for (resource, units), pods in resources.items():
        steps.append(_limits_instruction(scenario, resource, units, pods))
    return steps


def _replicas(scenario: Scenario) -> int | None:
    """Of each device. None if the plugin cannot give the scenario's shares."""
    if scenario.sharing != "mps":
        return len(scenario.per_host)
    if scenario.profiles[0].type == "mig":
        return None
    parts = [profile.sharing for profile in scenario.per_host if profile.sharing]
    for replicas in range(max(len(parts), 2), MOST_MPS_CLIENTS + 1):
        if all(is_one_replica(part, replicas) for part in parts):
            return replicas
    return None


def _mig_instructions(slices: Counter[str]) -> list[Instruction]:
    lines = [
        "version: v1",
        "mig-configs:",
        "  all-disabled:",
        "    - devices: all",
        "      mig-enabled: false",
        f"  {_ENTRY}:",
        "    - devices: all",
        "      mig-enabled: true",
        "      mig-devices:",
    ]
    lines += [f'        "{name}": {count}' for name, count in slices.items()]
    policy = {"mig": {"strategy": names.MIXED}, "migManager": {"config": {"name": _MIG_CONFIG_MAP}}}
    return [
        Instruction(
            sentence="Apply this in the GPU Operator's namespace, after adding every entry that other nodes use:",
            text=_config_map(_MIG_CONFIG_MAP, names.CONFIG_KEY, lines),
        ),
        Instruction(
            sentence=(
                "Have the MIG manager split the node's GPUs, while nothing runs on them. The first command restarts "
                "the operator's pods on all GPU nodes, and renames the slices of nodes that used the strategy `single`:"
            ),
            text=f"{_patch_policy(policy)}\n{_label_for(_ENTRY)}",
        ),
    ]


def _sharing_instructions(mode: SharingMode, resource: str, replicas: int) -> list[Instruction]:
    lines = ["version: v1"]
    if resource != names.GPU_RESOURCE:
        lines += ["flags:", f"  migStrategy: {names.MIXED}"]
    lines += [
        "sharing:",
        f"  {names.SHARING_CONFIG_KEYS[mode]}:",
        "    renameByDefault: true",
        "    resources:",
        f"      - name: {resource}",
        f"        replicas: {replicas}",
    ]
    policy = {"devicePlugin": {"config": {"name": _PLUGIN_CONFIG_MAP}}}
    label = f"kubectl label node NODE {names.PLUGIN_CONFIG_LABEL}={_ENTRY} --overwrite"
    return [
        Instruction(
            sentence="Apply this in the GPU Operator's namespace, or add its key to the plugin's present ConfigMap:",
            text=_config_map(_PLUGIN_CONFIG_MAP, _ENTRY, lines),
        ),
        Instruction(sentence="Have the device plugin use it on the node:", text=f"{_patch_policy(policy)}\n{label}"),
    ]


def _limits_instruction(scenario: Scenario, resource: str, units: int, pods: int) -> Instruction:
    sentence = "Run one pod" if pods == 1 else f"Run {pods} pods"
    sentence += " with this limit"
    if scenario.sharing is not None:
        resource += names.SHARED_SUFFIX
    if scenario.sharing == "mps":
        sentence += ", and with no volume at /dev/shm, where the plugin mounts its daemon's"
    elif scenario.sharing is not None:
        sentence += f". Nothing limits their memory, so hold each to 1/{pods} of it in its own settings"
    return Instruction(sentence=f"{sentence}:", text=f"resources:\n  limits:\n    {resource}: {units}")


def _config_map(name: str, key: str, lines: list[str]) -> str:
    content = textwrap.indent("\n".join(lines), "    ")
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  {key}: |\n{content}"


def _patch_policy(spec: object) -> str:
    return f"kubectl patch clusterpolicies.nvidia.com/cluster-policy --type merge -p '{json.dumps({'spec': spec})}'"


def _label_for(entry: str) -> str:
    return f"kubectl label node NODE {names.MIG_CONFIG_LABEL}={entry} --overwrite"
