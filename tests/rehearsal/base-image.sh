#!/bin/sh
# Writes to $1 a root file system that stands in for NVIDIA's Triton image: Debian with the embedded server.
set -eu

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
# Only unpacked: installing the packages would take several times as long, and add Perl and apt to every copy of the image.
tools=base-files,base-passwd,bash,coreutils,dash,dpkg,grep,mawk,sed
mmdebstrap --quiet --variant=extract --include=$tools,libstdc++6,python3,libpython3.11,python3-pip-whl bookworm "$root"
cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
ln -s mawk "$root/usr/bin/awk"
python3 -m zipfile -e "$root"/usr/share/python-wheels/pip-*.whl "$root/usr/lib/python3/dist-packages"

packages=/opt/tritonserver/packages
server=$packages/pytriton/tritonserver
.tools/bin/uv pip install --quiet --python-version 3.11 --no-deps --target "$root$packages" \
    -r vgpubench/kinds/inference/install/triton-cpu.txt
mkdir -p "$root/opt/tritonserver/bin" "$root$server/backends/onnxruntime"
cp "$root$server"/python_backend_stubs/3.11/* "$root$server/backends/python/"
cp vgpubench/kinds/inference/install/onnx_backend.py "$root$server/backends/onnxruntime/model.py"
cat >"$root/opt/tritonserver/bin/tritonserver" <<SCRIPT
#!/bin/sh
export LD_LIBRARY_PATH=$packages/nvidia_pytriton.libs VGPUBENCH_TRITON_PACKAGES=$packages
exec $server/bin/tritonserver --backend-directory=$server/backends "\$@"
SCRIPT
chmod +x "$root/opt/tritonserver/bin/tritonserver" "$root$server"/bin/* "$root$server"/backends/python/*stub

# A container shares this machine's clock. With /gpu/clock, the agent sees it that many seconds off; see also clock.c.
# gRPC must not: it hands deadlines to its C core, which reads the true one.
cat >"$root/etc/python3.11/sitecustomize.py" <<'PYTHON'
import os, sys, time

if os.path.exists("/gpu/clock"):
    _offset, _time = int(open("/gpu/clock").read()), time.time
    time.time = lambda: _time() + _offset * sys._getframe(1).f_globals["__name__"].startswith("vgpubench")
PYTHON

# pip inside the image must trust what pip on this machine does.
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/pip-ca.crt"
printf '[global]\ncert = /etc/pip-ca.crt\n' >"$root/etc/pip.conf"
rm -rf "$root$server/python_backend_stubs" "$root$packages"/nvidia_pytriton.libs/libpython* \
    "$root$packages"/onnxruntime/capi/libonnxruntime.so.* "$root$packages"/numpy/tests "$root$packages"/numpy/*/tests \
    "$root/usr/share/doc" "$root/usr/share/locale" "$root/usr/share/man" "$root/var/cache/apt" "$root/var/lib/apt"
# Without bytecode, every container would compile these anew.
chroot "$root" python3 -m compileall -q /usr/lib/python3.11 $packages/numpy $packages/onnxruntime/capi >/dev/null
tar -cf "$1.new" -C "$root" .
mv "$1.new" "$1"
