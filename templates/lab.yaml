# Where things run. With every line commented out, the lab is this computer.
# Uncomment what you have, then check it with `vgpubench doctor`.

# vsphere:
#   url: https://vcenter.example.com:443
#   user: bench@vsphere.local
#   password_env: VGPUBENCH_VSPHERE_PASSWORD   # the variable that holds it; without one you are asked
#   host: esx01.example.com                    # or hosts: [esx01.example.com, esx02.example.com]
#   template: ubuntu-2404                      # Ubuntu's cloud image, or EFI with cloud-init and open-vm-tools
#   # disk_gb: 100                             # a clone's smaller disk is extended to this
#
#   # TLS is verified. For vCenter's own certificate set one of these:
#   # ca_file: vcenter-root.pem
#   # thumbprint: AB:CD:...
#   # insecure: true
#
#   # Needed only where there is more than one sensible choice:
#   # datastore: nvme01
#   # network: VM Network
#   # folder: benchmarks
#   # resource_pool: benchmarks
#   # gpu_address: "0000:31:00.0"
#   # nic_address: "0000:98:00.0"              # for training with `vm.nic`
#   # nic_network: RoCE                        # the port group of an SR-IOV adapter
#
#   # A GPU is in one mode at a time. To run all scenarios in one go, give each mode a GPU or a host:
#   # mig: {gpu_address: "0000:31:00.0"}
#   # time_sliced: {gpu_address: "0000:51:00.0"}
#   # passthrough: {host: esx02.example.com}
#
#   # Static addresses, one for each VM, instead of DHCP:
#   # addresses: [192.0.2.11/24, 192.0.2.12/24]
#   # gateway: 192.0.2.1
#   # dns: [192.0.2.2]
#
#   # `vgpubench host` logs in to ESXi, which takes no Ed25519 key. Set one of these:
#   # ssh_key_file: ~/.ssh/id_ecdsa
#   # ssh_password_env: VGPUBENCH_ESXI_PASSWORD
#
#   # On standalone ESXi, which cannot clone, name VMs to adopt instead of a template:
#   # vms: [bench1, bench2]

# ssh:
#   user: ubuntu
#   key_file: ~/.ssh/id_ed25519
#   # jump_host: me@bastion.example.com
#   # sudo_password_env: VGPUBENCH_SUDO_PASSWORD

# bare_metal:
#   - {address: gpu01.example.com}

# kubernetes:                                  # `kubernetes: {}` is the current context, its namespace, and any node
#   context: production
#   namespace: bench
#   nodes: [gpu-node-1]                        # or selector: {nvidia.com/gpu.present: "true"}
#   # storage_class: fast-local                # keeps models on the nodes from one run to the next
#   # pull_secret: ngc
#   # runtime_class: nvidia
#   # tolerations: [{key: team, value: research, effect: NoSchedule}]
#   # reconfigure: true                        # allows changing the nodes' MIG layouts

# drivers:                                     # from NVIDIA's licensing portal, for guests that lack them
#   grid_installer: NVIDIA-Linux-x86_64-grid.run
#   license_token: client_configuration_token.tok
#   # esxi_bundle: NVD-AIE-800.zip             # these two are for `vgpubench host driver`
#   # esxi_daemon: nvd-gpu-mgmt-daemon.zip

# provider: tensorrt-plan                      # or tensorrt, cuda or pytorch

# container:
#   triton_tag: 25.06-py3                      # must suit the driver
#   # build_on: gpu01.example.com              # if this computer has no Docker

# datasets:                                    # without them inputs are synthetic, and accuracy is unverified
#   imagenet: /data/imagenet/val               # images with val_map.txt, or class folders
#   squad: /data/squad/dev-v1.1.json
#   imagenet_splits: /data/imagenet            # for time-to-quality: train/ and val/, with class folders
#   wmt: /data/wmt14                           # for time-to-quality: train.en, train.de, val.en, val.de

# training:
#   interfaces: {100gbe: ens224, 25gbe: ens192}   # the names that training-network uses
#   rdma_subnet: 192.168.100.0/24                 # addresses for the VMs' fast adapters

# llm:
#   vllm_image: vllm/vllm-openai:v0.19.1          # later releases need the driver R580

# disturbance_limit: 10%                       # what other work may take of a tenant's cores, or off

# proxy: http://proxy.example.com:3128

# vm: {vcpus: 8, memory_gb: 32}                # overrides the scenarios' size
