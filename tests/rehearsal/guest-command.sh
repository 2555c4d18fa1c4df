#!/bin/sh
# Stands in, under several names, for what a rehearsal guest lacks or must not do to this machine.
# $GUEST_GPU is the guest's state folder, which the NVML stand-in reads too.
set -eu

real() { PATH=${PATH#*:} && exec "$@"; }

case "${0##*/}" in
docker)
    [ "$1" = run ] || real docker "$@"
    shift
    echo "$*" >"$GUEST_GPU/last-docker-run"
    # No test may have these rights over this machine.
    for word; do
        shift
        case "$word" in
        --privileged | --ulimit | memlock=-1) ;;
        *) set -- "$@" "$word" ;;
        esac
    done
    [ ! -e "$GUEST_GPU/packages" ] || set -- -v "$(cat "$GUEST_GPU/packages"):/usr/local/lib/python3.11/dist-packages:ro" "$@"
    [ ! -e "$GUEST_GPU/clock" ] || set -- -e LD_PRELOAD=/gpu/clock.so "$@"
    # As NVIDIA's container runtime would, bring in the driver's library and MPS.
    set -- -v "$(dirname "$(readlink -f "$0")")/mps-control.py:/usr/bin/nvidia-cuda-mps-control:ro" "$@"
    real docker run -v "$GUEST_GPU:/gpu" -v "$GUEST_NVML:/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1:ro" \
        -e NVML_STAND_IN=/gpu "$@"
    ;;
date)
    [ -e "$GUEST_GPU/clock" ] || real date "$@"
    real date -d "$(cat "$GUEST_GPU/clock") seconds" "$@"
    ;;
nvidia-smi)
    if [ $# = 0 ]; then
        cp "$GUEST_GPU/mig" "$GUEST_GPU/device-nodes" 2>/dev/null || true
    elif [ "$1" = -L ]; then
        echo "GPU 0: stand-in (UUID: GPU-0)"
        sed 's/^/  MIG /' "$GUEST_GPU/mig" 2>/dev/null || true
        [ ! -d "$GUEST_GPU/second" ] || echo "GPU 1: stand-in (UUID: GPU-1)"
        sed 's/^/  MIG /' "$GUEST_GPU/second/mig" 2>/dev/null || true
    elif [ "${1%%,*}" = --query-gpu=pci.bus_id ]; then
        card="0x20B510DE, NVIDIA A100 80GB PCIe, 570.00-stand-in, 300.00 W, Enabled"
        echo "00000000:31:00.0, $card"
        [ ! -d "$GUEST_GPU/second" ] || echo "00000000:32:00.0, $card"
    elif [ -e "$GUEST_GPU/unlicensed" ]; then
        echo "        License Status                    : Unlicensed (Restricted)"
    else
        echo "        License Status                    : Licensed (Expiry: N/A)"
    fi
    ;;
lscpu)
    [ -e "$GUEST_GPU/lscpu" ] || real lscpu "$@"
    cat "$GUEST_GPU/lscpu"
    ;;
dpkg-query) echo "install ok installed" ;;
nvidia-*) ;;
*) echo "A rehearsal guest must not run ${0##*/}." >&2 && exit 1 ;;
esac
