#!/bin/sh
# Holds a cluster's private namespaces until standard input closes, and then removes all that the cluster left.
# Usage: enclosure.sh FOLDER CGROUP...
set -eu

folder=$1

if [ "${2:-}" = --inside ]; then
    mount -t tmpfs tmpfs /run
    ip link set lo up
    ip address add 10.97.0.1/32 dev lo # the Service `kubernetes`, which then needs no kube-proxy
    ip link add nodes type bridge
    ip address add 10.99.0.1/24 dev nodes
    ip link set nodes up
    echo 1 >/proc/sys/net/ipv4/ip_forward
    echo ready
    exec cat >/dev/null
fi

shift
# When the first process of a PID namespace ends, the kernel kills all the others.
unshare --mount --net --pid --fork --kill-child --mount-proc catatonit -- sh "$0" "$folder" --inside || true

for cgroup; do
    for _ in 1 2 3 4 5; do
        [ -d "$cgroup" ] || break
        find "$cgroup" -depth -type d -delete || sleep 1
    done
done
rm -rf --one-file-system "$folder"
