#!/bin/sh
# Packs what this checkout needs on a Linux computer that has PyTorch and no network, for scripts/offline-check.sh.
# Usage: offline-kit.sh ARCHIVE PYTHON_VERSION [PACKAGE...], where the packages are those that the computer has itself.
set -eu

archive=$1
python=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

printf '%s\n' "$@" >"$work/present.txt"
sed -n 's/ \\$//p' requirements.lock | grep -v -e --hash >"$work/locked.txt"
install() {
    .tools/bin/uv pip install --quiet --target "$work/packages" --only-binary :all: \
        --python-version "$python" --python-platform x86_64-manylinux_2_35 "$@"
}
install --requirements pyproject.toml --constraints "$work/locked.txt" --excludes "$work/present.txt"
install --no-deps --require-hashes --requirements vgpubench/kinds/inference/install/triton-server.txt

# Without a network uv has nothing to do, and Triton needs the files of one Python only.
cd "$work/packages"
rm -rf bin nvidia_pytriton.libs/libpython*
find pytriton/tritonserver/python_backend_stubs -mindepth 1 -maxdepth 1 ! -name "$python" -exec rm -rf {} +
cd - >/dev/null

mkdir -p "$(dirname "$archive")"
echo "$python" >"$work/packages/python-version"
tar -C "$work/packages" -cf - . | xz --threads=0 >"$archive.new"
mv "$archive.new" "$archive"
du -h "$archive"
