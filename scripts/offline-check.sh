#!/bin/sh
# Runs `selftest`, then a short `run` of ResNet50 and BERT, on a computer that has PyTorch and no network.
# Usage: offline-check.sh [FOLDER]. It needs the archive that `make offline-kit` wrote, and leaves its results in FOLDER.
set -eu

checkout=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${1:-offline-check}"
out=$(cd "${1:-offline-check}" && pwd)
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

archive=$checkout/dist/offline-kit.tar.xz
if [ ! -f "$archive" ]; then
    echo "There is no $archive. Run 'make offline-kit' on a computer with a network, and bring it." >&2
    exit 2
fi
"$python" -W ignore -m tarfile --extract "$archive" "$work/packages"
version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
if [ "$version" != "$(cat "$work/packages/python-version")" ]; then
    echo "$python is Python $version. Make the archive with 'make offline-kit KIT_PYTHON=$version'." >&2
    exit 2
fi

export PYTHONPATH="$checkout:$work/packages${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1
export VGPUBENCH_CACHE="$work/cache"
cd "$work"
status=0
"$python" -m vgpubench selftest --output "$out/selftest.zip" || status=1

# The real weights would be 1.4 GB to bring. Random ones of the same sizes take the same work.
"$python" - <<'PYTHON'
import json
from pathlib import Path

from vgpubench.hosts.this_computer import visible_gpus
from vgpubench.kinds.inference.models.random_weights import write_bert, write_resnet

scenario = {
    "name": "random-weights",
    "platform": "local",
    "tenants": {"profile": "whole" if visible_gpus() else "cpu"},
    "workloads": [
        {"model": "resnet50", "weights": str(write_resnet(Path("resnet50")))},
        {"model": "bert", "weights": str(write_bert(Path("bert")))},
    ],
}
Path("scenario.yaml").write_text(json.dumps(scenario))
PYTHON
"$python" -m vgpubench run scenario.yaml --provider pytorch --ruleset quick --mode "${MODES:-offline}" --repeats 1 \
    --results "$work/results" || status=1
"$python" -m tarfile --create "$out/results.tar.gz" results
exit $status
