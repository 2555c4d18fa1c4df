#!/bin/sh
# Builds the wheel, and uses it as a new user would: installed with `uv tool`, in an empty folder.
set -eu

uv=$PWD/.tools/bin/uv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$uv" build --quiet --wheel --out-dir "$work/dist"
sed -n 's/ \\$//p' requirements.lock | grep -v -e --hash >"$work/locked.txt"
mkdir "$work/a stüdy"
cd "$work/a stüdy"
export PATH="$work/bin:$PATH" VGPUBENCH_CACHE="$work/cache" UV_TOOL_DIR="$work/tools" UV_TOOL_BIN_DIR="$work/bin"
export VGPUBENCH_DISTURBANCE_LIMIT=off # CI builds other things beside this
unset PYTHONDONTWRITEBYTECODE # or every command compiles its libraries anew
"$uv" tool install --quiet --constraints ../locked.txt ../dist/*.whl

vgpubench init >/dev/null
vgpubench validate scenario7.yaml
vgpubench provision scenario7.yaml --dry-run >/dev/null
rm scenarios/local-cpu-split.yaml
vgpubench run --all --model resnet50 --mode offline --repeats 1
vgpubench report --output report.pdf
