# NVIDIA's Triton or PyTorch image, plus the vgpubench agent. vgpubench supplies the build context.
ARG BASE
FROM ${BASE}

# A folder of its own, so that the image's Python keeps its own NumPy and protobuf. The image's pins are for those.
COPY agent.txt /opt/vgpubench/agent.txt
RUN python3 -c 'import sys; assert sys.version_info >= (3, 11), "use the tag 24.11 or newer"' \
 && PIP_CONSTRAINT= python3 -m pip install --no-cache-dir --no-deps --require-hashes --target /opt/vgpubench -r /opt/vgpubench/agent.txt

COPY vgpubench /opt/vgpubench/vgpubench
RUN python3 -m compileall -q /opt/vgpubench/vgpubench
ENV PYTHONPATH=/opt/vgpubench
