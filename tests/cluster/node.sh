#!/bin/sh
# Runs one node's containerd and kubelet, with a network, mounts, a host name and cgroups of its own.
# Usage, inside the enclosure: node.sh NUMBER CGROUP...
# The working folder holds the node's settings.
set -eu

number=$1
name=node$number
address=10.99.0.$((10 + number))
shift

join_cgroups() {
    for cgroup; do
        for level in "$cgroup" "$cgroup/$name"; do
            mkdir -p "$level"
            if [ -e "$level/../cgroup.subtree_control" ]; then
                sed 's/[^ ][^ ]*/+&/g' "$level/../cgroup.controllers" >"$level/../cgroup.subtree_control"
            elif [ -e "$level/cpuset.cpus" ]; then
                cat "$level/../cpuset.cpus" >"$level/cpuset.cpus"
                cat "$level/../cpuset.mems" >"$level/cpuset.mems"
            fi
        done
        # By default, all the nodes together would get the time of one process on a busy computer.
        [ ! -e "$cgroup/cpu.shares" ] || echo 4096 >"$cgroup/cpu.shares"
        echo $$ >"$cgroup/$name/cgroup.procs"
    done
}

join_network() {
    ip netns add "$name"
    ip link add "$name" type veth peer name eth0 netns "$name"
    ip link set "$name" master nodes up
    ip route add "10.98.$number.0/24" via "$address"
    ip -netns "$name" address add "$address/24" dev eth0
    ip -netns "$name" link set lo up
    ip -netns "$name" link set eth0 up
    ip -netns "$name" route add default via 10.99.0.1
}

# The node's own cgroup becomes the root of each hierarchy.
mount_cgroups() {
    if ! grep -q '^[1-9].*:memory:' /proc/self/cgroup; then
        mount -t cgroup2 cgroup2 /sys/fs/cgroup
        mkdir /sys/fs/cgroup/daemons # in version 2, a cgroup with children holds no process
        echo $$ >/sys/fs/cgroup/daemons/cgroup.procs
        return
    fi
    mount -t tmpfs tmpfs /sys/fs/cgroup
    cut -d: -f2 /proc/self/cgroup | grep . | while read -r controllers; do
        mkdir "/sys/fs/cgroup/${controllers#name=}"
        mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/${controllers#name=}"
    done
}

mount_folders() {
    mkdir lib log
    mount -t tmpfs tmpfs /run
    mount --bind lib /var/lib
    mount --bind log /var/log
    mount --make-rshared /
}

# The kubelet insists on these settings, which belong to the whole computer. It is shown plain files instead.
cover_kernel_settings() {
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        file=$(mktemp -p /run)
        echo "${setting#*=}" >"$file"
        mount --bind "$file" "/proc/sys/${setting%=*}"
    done
}

if [ "${1:-}" != --inside ]; then
    join_cgroups "$@"
    join_network
    exec ip netns exec "$name" unshare --mount --uts --ipc --cgroup sh "$0" "$number" --inside
fi

hostname "$name"
mount_cgroups
mount_folders
cover_kernel_settings
containerd --config containerd.toml >containerd.log 2>&1 &
until [ -S containerd.sock ]; do
    kill -0 $! || { cat containerd.log && exit 1; }
    sleep 0.05
done
exec kubelet --config kubelet.json --kubeconfig ../inside.kubeconfig --node-ip "$address"
