"""NVIDIA's names for labels, resources and states. Each group follows the file in NVIDIA's source that defines it."""

from vgpubench.schema.sharing import SharingMode

PREFIX = "nvidia.com/"

# k8s-device-plugin, internal/rm/rm.go
GPU_RESOURCE = "nvidia.com/gpu"
"""A whole GPU. Under the `single` strategy it is a slice."""
SLICE_RESOURCE_PREFIX = "nvidia.com/mig-"
"""Under the `mixed` strategy. The profile follows, with `.` for any `+`."""

# k8s-device-plugin, api/config/v1/consts.go
SHARED_SUFFIX = ".shared"
"""Ends the name of a replicated resource if the plugin's `renameByDefault` is set."""
SINGLE = "single"
MIXED = "mixed"

# k8s-device-plugin, api/config/v1/sharing.go
SHARING_BY_STRATEGY: dict[str, SharingMode] = {"time-slicing": "time-slice", "mps": "mps"}
SHARING_CONFIG_KEYS: dict[SharingMode, str] = {"time-slice": "timeSlicing", "mps": "mps"}

# k8s-device-plugin, internal/lm/resource.go. A label's key is the resource's name, never renamed, and one of these.
PRODUCT = ".product"
COUNT = ".count"
"""Of devices, not replicas. That of `GPU_RESOURCE` includes GPUs in MIG mode, but under `single` it counts slices."""
MEMORY_MIB = ".memory"
REPLICAS = ".replicas"
"""It is 0 for `GPU_RESOURCE` if all GPUs are in MIG mode, unless the strategy is `single`."""
SHARING_STRATEGY = ".sharing-strategy"
SHARED_PRODUCT_SUFFIX = "-SHARED"
SLICE_IN_PRODUCT = "-MIG-"
"""Stands between the card's name and the profile."""

# k8s-device-plugin, internal/lm/mig-strategy.go
INVALID_PROFILE = "INVALID"
"""Takes the profile's place under `single`, if the node's GPUs are not all split into equal slices."""

# k8s-device-plugin, internal/lm/strategy.go
STRATEGY_LABEL = "nvidia.com/mig.strategy"

# k8s-device-plugin, internal/lm/nvml.go
MPS_CAPABLE_LABEL = "nvidia.com/mps.capable"
"""It is `true` only while the plugin shares by MPS."""
DRIVER_LABEL = "nvidia.com/cuda.driver-version.full"

# k8s-device-plugin, cmd/config-manager/main.go
PLUGIN_CONFIG_LABEL = "nvidia.com/device-plugin.config"

# gpu-operator, controllers/state_manager.go
GPU_PRESENT_LABEL = "nvidia.com/gpu.present"

# mig-parted, cmd/nvidia-mig-manager/main.go
MIG_CONFIG_LABEL = "nvidia.com/mig.config"
CONFIG_FILE_VARIABLE = "CONFIG_FILE"
GENERATED_CONFIG_MAP_SUFFIX = "-mig-config"
"""Without `CONFIG_FILE` the manager writes its own entries, and shows them in a ConfigMap named after its node."""
CONFIG_KEY = "config.yaml"

# mig-parted, pkg/mig/reconfigure/reconfigure.go
MIG_STATE_LABEL = "nvidia.com/mig.config.state"
SUCCESS = "success"
FAILED = "failed"
UNDER_WAY = ("pending", "rebooting")

# gpu-operator, assets/state-mig-manager/0600_daemonset.yaml
MIG_MANAGER_APP = "nvidia-mig-manager"
"""The label `app` of its pods."""

# gpu-operator, assets/state-mig-manager/0400_configmap.yaml
DEFAULT_CONFIG_MAP = "default-mig-parted-config"
"""The operator writes it anew whenever it reconciles (`createConfigMap` in controllers/object_controls.go)."""
ALL_GPUS_ENTRY_PREFIX = "all-"
"""Starts the name of each of its entries, all of which split a node's GPUs alike."""
