BIN := .venv/bin
UV := .tools/bin/uv
LABSIM := .tools/bin/labsim
PERF_ANALYZER := .tools/bin/perf_analyzer
LLM_PEERS := .tools/llm-peers/.installed
BASE_IMAGE := .tools/rehearsal-base.tar
KUBERNETES := .tools/kubernetes/.installed
EMBEDDED := vgpubench/kinds/inference/install
AS_ROOT := $(filter 0,$(shell id -u))

.PHONY: install demo selftest offline-kit test test-slow test-large test-packages test-servers rehearsal check-wheel lint lock bench bench-llm bench-memory bench-report bench-verdicts bench-explore bench-busy bench-isolation bench-inventory bench-lanes bench-training

install: .venv/.installed

$(UV):
	sh scripts/bootstrap.sh

INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python

.venv/.runtime: pyproject.toml requirements.lock | $(UV)
	$(UV) venv --quiet --allow-existing --python '>=3.11' .venv
	$(INSTALL) --constraints requirements.lock --editable .
	touch $@

.venv/.installed: .venv/.runtime
	$(INSTALL) --require-hashes --requirements requirements.lock
	touch $@

demo: .venv/.runtime
	$(BIN)/vgpubench run --all --mode offline --until 15% --budget 5m

selftest: .venv/.runtime
	$(BIN)/vgpubench selftest

KIT_PYTHON := 3.12
# The large packages that a PyTorch computer usually has. `make offline-kit KIT_OMITS=` packs these too.
KIT_OMITS := grpcio huggingface-hub numpy onnx onnxruntime pillow protobuf safetensors scipy tokenizers
# The kit writes no PDF.
PDF_PACKAGES := manimgx-fonts manimgx-fonts-cjk matplotlib typst

offline-kit: | $(UV)
	sh scripts/offline-kit.sh dist/offline-kit.tar.xz $(KIT_PYTHON) $(KIT_OMITS) $(PDF_PACKAGES)

$(LABSIM): $(wildcard tests/labsim/*.go) | $(UV)
	sh scripts/apt-install.sh golang-go golang-github-vmware-govmomi-dev
	cd tests/labsim && GO111MODULE=off GOPATH=/usr/share/gocode CGO_ENABLED=0 go build -o ../../$@ .

$(PERF_ANALYZER): scripts/perf-analyzer.sh | $(UV)
	sh $< $@

$(LLM_PEERS): scripts/llm-peers.sh | install
	sh $< $(@D)

# `make bench ONLY=llm_stream` measures one key.
bench: install $(if $(filter llm_stream,$(ONLY)),,$(PERF_ANALYZER)) $(if $(filter-out llm_stream,$(ONLY)),,$(LLM_PEERS))
	$(BIN)/python -m benchmarks.harness $(if $(ONLY),--only $(ONLY))

bench-llm: install $(LLM_PEERS)
	$(BIN)/python -m benchmarks.llm_agreement

bench-report: test-packages
bench-memory bench-report bench-explore bench-isolation: bench-%: install
	$(BIN)/python -m benchmarks.$*

# `make bench-training ONLY=translation` runs one study: quality, translation or input.
bench-training: install
	$(BIN)/python -m benchmarks.training $(ONLY)

bench-verdicts: install
	$(BIN)/python -m benchmarks.verdicts
	$(BIN)/python -m benchmarks.server_verdicts

bench-busy: install
	$(BIN)/python -m benchmarks.busy_half_way

bench-lanes: test-servers
	$(BIN)/python -m benchmarks.lanes

bench-inventory: install $(LABSIM)
	$(BIN)/python -m benchmarks.inventory

$(BASE_IMAGE): tests/rehearsal/base-image.sh $(EMBEDDED)/triton-cpu.txt $(EMBEDDED)/onnx_backend.py | $(UV)
	sh scripts/apt-install.sh mmdebstrap
	sh tests/rehearsal/base-image.sh $@

$(KUBERNETES): scripts/install-kubernetes.py | install
	$(BIN)/python $< $(@D)

test-packages: | $(UV)
	sh scripts/apt-install.sh openssh-client openssh-server gcc libc6-dev curl
	$(if $(AS_ROOT),command -v dockerd >/dev/null || sh scripts/apt-install.sh docker.io)
	$(if $(AS_ROOT),sh scripts/apt-install.sh catatonit containernetworking-plugins iproute2 openssl)
	sh scripts/apt-install.sh chromium || echo "The browser test will be skipped."

test-servers: $(if $(AS_ROOT),$(BASE_IMAGE) $(KUBERNETES)) $(LABSIM) install test-packages

rehearsal: test-servers
	$(BIN)/python -m tests.rehearsal

test: test-servers
	$(BIN)/python -m compileall -q vgpubench
	$(BIN)/pytest -m 'not large and not slow' --numprocesses 3 --dist loadgroup --durations 10

test-slow: test-servers
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadgroup

test-large: install
	$(BIN)/pytest -m large

check-wheel: | $(UV)
	sh scripts/check-wheel.sh

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	sh scripts/apt-install.sh shellcheck
	shellcheck .ci/run scripts/*.sh playbooks/*/*.sh tests/cluster/*.sh tests/rehearsal/*.sh

COMPILE := $(UV) pip compile --quiet --generate-hashes --no-header --no-annotate
FOR_TRITON := --python-version 3.11 --python-platform x86_64-manylinux_2_35 --no-deps

# Keeps the versions that are locked; delete a lock file first to take newer ones.
lock: | $(UV)
	$(COMPILE) --universal --python-version 3.11 pyproject.toml --group dev -o requirements.lock
	$(COMPILE) --universal --python-version 3.11 -c requirements.lock templates/agent.in -o templates/agent.txt
	$(COMPILE) --universal --python-version 3.11 -c requirements.lock templates/holder.in -o templates/holder.txt
	$(COMPILE) --universal --python-version 3.11 -c requirements.lock --excludes templates/training.excludes templates/training.in -o templates/training.txt
	$(COMPILE) --universal --python-version 3.11 -c requirements.lock templates/llm.in -o templates/llm.txt
	$(COMPILE) $(FOR_TRITON) $(EMBEDDED)/triton-cpu.in -o $(EMBEDDED)/triton-cpu.txt
	$(COMPILE) $(FOR_TRITON) $(EMBEDDED)/triton-server.in -o $(EMBEDDED)/triton-server.txt
	$(COMPILE) $(FOR_TRITON) $(EMBEDDED)/triton-gpu.in -o $(EMBEDDED)/triton-gpu.txt
