#!/bin/sh
# Installs AIPerf and GuideLLM, the peers of the LLM benchmarks, into the folder $1.
set -eu

home=$1
uv=.tools/bin/uv
rm -rf "$home"

install() {
    peer=$1
    shift
    "$uv" pip install --quiet --compile-bytecode --python "$home/$peer/bin/python" "$@"
}

# Their pins conflict, so each has an environment of its own.
for peer in aiperf guidellm; do
    "$uv" venv --quiet --python .venv/bin/python "$home/$peer"
done
install aiperf 'aiperf==0.13.*'

# GuideLLM needs PyTorch, whose build on PyPI brings 3 GB of CUDA. uv does not read pip's folders of wheels.
torch=$(.venv/bin/python -c 'from vgpubench.kinds.common.pytorch import requirements_for; print(requirements_for(None)[0])')
folders=$(.venv/bin/python -c 'from vgpubench.kinds.common.pip_settings import pip_find_links; print(*pip_find_links(), sep=",")')
if [ -z "$folders" ] || ! UV_FIND_LINKS=$folders install guidellm "$torch+cpu"; then
    install guidellm --torch-backend=cpu "$torch+cpu"
fi
install guidellm 'guidellm==0.8.*' "$torch+cpu"
touch "$home/.installed"
