"""The command that starts each engine in a tenant. vLLM's was checked against its source, but never run on a GPU."""

import math

from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.hosts.this_computer import gpu_index
from vgpubench.kinds.llm.install import llama_cpp
from vgpubench.kinds.llm.keys import LLAMA_CPP, VLLM
from vgpubench.kinds.llm.models.fit import gpu_memory_share
from vgpubench.kinds.llm.models.prepared import PreparedLlm
from vgpubench.kinds.llm.runner.job import PORT, EngineLaunch, Serving

_LOOPBACK = "127.0.0.1"
_WITHOUT_THE_HUB = {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1", "HF_TOKEN": ""}
"""Containers have no network. On this computer, an engine would otherwise inherit the user's token."""
_VLLM_DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
_LLAMA_CPP_CONTEXT_STEP = 256
_SPARE_TOKENS = 4
"""Some engines add a first token of their own, or refuse a sequence that would fill their context."""


def launch(prepared: PreparedLlm, tenant: ReadyTenant, serving: Serving) -> EngineLaunch:
    """Upload the model and the engine if the tenant lacks them, and say how to start the engine with these settings.

    The prompts are not uploaded here, because the costless server needs them too.
    """
    model = tenant.link.upload(prepared.model_folder)
    if prepared.gguf_name is not None:
        model += f"/{prepared.gguf_name}"
    # Each step gives every sequence a token, and both vLLM and llama.cpp refuse a limit that is too low for that.
    serving = Serving(sequences=serving.sequences, batched_tokens=max(serving.batched_tokens, serving.sequences))
    if prepared.own_engine is not None:
        return _own(prepared, tenant, model, serving)
    if prepared.engine == LLAMA_CPP:
        return _llama_cpp(prepared, tenant, model, serving)
    return _vllm(prepared, tenant, model, serving)


def _vllm(prepared: PreparedLlm, tenant: ReadyTenant, model: str, serving: Serving) -> EngineLaunch:
    command = [VLLM, "serve", model, "--host", _LOOPBACK, "--port", PORT]
    # Its defaults for these two follow the board's memory, which it cannot always read from within a slice.
    command += ["--max-num-seqs", str(serving.sequences), "--max-num-batched-tokens", str(serving.batched_tokens)]
    command += ["--max-model-len", str(prepared.context_tokens), "--enable-chunked-prefill"]
    command += ["--enable-prefix-caching" if _shares_a_prefix(prepared) else "--no-enable-prefix-caching"]
    command += ["--enable-prompt-tokens-details"]  # or replies do not say how many tokens came from the cache
    command += ["--generation-config", "vllm"]  # the model's own may add a repetition penalty
    command += ["--disable-uvicorn-access-log"]
    if tenant.on_gpu:
        is_vgpu = tenant.info.device is not None and bool(tenant.info.device.virtual)
        command += ["--gpu-memory-utilization", str(gpu_memory_share(is_vgpu, tenant.info.sharing))]
    if not prepared.is_quantized:
        precision = str(prepared.info.precision)
        command += ["--quantization", "fp8"] if precision == "fp8" else ["--dtype", _VLLM_DTYPES[precision]]

    environment = _WITHOUT_THE_HUB | {"VLLM_NO_USAGE_STATS": "1"}
    # Its processes meet over a socket, and would look for an address on a network that the container lacks.
    environment |= {"VLLM_HOST_IP": _LOOPBACK, "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    # Equal tenants would compile the same kernels into the same files at the same time.
    environment["VLLM_CACHE_ROOT"] = f"~/.cache/vllm/{tenant.info.name}"
    if tenant.info.cores:
        environment["OMP_NUM_THREADS"] = str(tenant.info.cores)
    return _as_installed(prepared, tenant, command, environment)


def _llama_cpp(prepared: PreparedLlm, tenant: ReadyTenant, model: str, serving: Serving) -> EngineLaunch:
    assert prepared.engine_folder is not None
    folder = tenant.link.upload(prepared.engine_folder)
    # It ends a reply one token before its slot is full, and rounds each slot up to a step.
    steps = math.ceil((prepared.context_tokens + 1) / _LLAMA_CPP_CONTEXT_STEP)
    all_slots_tokens = serving.sequences * steps * _LLAMA_CPP_CONTEXT_STEP

    command = [f"{folder}/{llama_cpp.SERVER}", "--model", model, "--host", _LOOPBACK, "--port", PORT]
    command += ["--parallel", str(serving.sequences), "--ctx-size", str(all_slots_tokens)]
    command += ["--batch-size", str(serving.batched_tokens), "--ubatch-size", str(serving.batched_tokens)]
    if tenant.info.cores:
        command += ["--threads", str(tenant.info.cores), "--threads-batch", str(tenant.info.cores)]
    command += ["--device", "none", "--fit", "off"]  # this build would use a GPU through Vulkan
    command += ["--cache-ram", "0", "--no-ui", "--offline"]
    if not _shares_a_prefix(prepared):
        command += ["--no-cache-prompt", "--slot-prompt-similarity", "0"]
    return EngineLaunch(
        name=LLAMA_CPP,
        command=tuple(command),
        environment=_WITHOUT_THE_HUB | llama_cpp.environment(folder),
        request_options={
            "cache_prompt": _shares_a_prefix(prepared),
            "logit_bias": [[token_id, False] for token_id in prepared.banned_token_ids],
        },
        versions={"server": f"{LLAMA_CPP} {llama_cpp.BUILD}"},
    )


def _own(prepared: PreparedLlm, tenant: ReadyTenant, model: str, serving: Serving) -> EngineLaunch:
    """The user's command with its placeholders filled in, but for the port. Other braces, such as JSON's, stay."""
    assert prepared.own_engine is not None
    values = {"context": prepared.context_tokens + _SPARE_TOKENS, **serving.model_dump(), "model": model}
    command = []
    for word in prepared.own_engine.command:
        for name, value in values.items():
            word = word.replace(f"{{{name}}}", str(value))
        command.append(word)
    return _as_installed(prepared, tenant, command, _WITHOUT_THE_HUB)


def _as_installed(
    prepared: PreparedLlm, tenant: ReadyTenant, command: list[str], environment: dict[str, str]
) -> EngineLaunch:
    """An engine that is in the tenant's image, or else on this computer's `PATH`.

    vLLM crashes on a UUID in `CUDA_VISIBLE_DEVICES`. A container sees only its own GPU or slice, so there the variable
    is left unset. On this computer the agent has a UUID in it, and the engine gets that GPU's number.
    """
    versions = {}
    if prepared.image is not None:
        environment = environment | {"PYTHONPATH": ""}  # the agent's packages are not the engine's
        versions["server"] = prepared.image
    elif tenant.on_gpu and tenant.info.device and tenant.info.device.uuid:
        is_mps_client = tenant.info.sharing is not None and tenant.info.sharing.mode == "mps"
        number = 0 if is_mps_client else gpu_index(tenant.info.device.uuid)  # our MPS daemon shows only that GPU
        environment = environment | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": str(number)}
    is_vllm = prepared.own_engine is None
    return EngineLaunch(
        name=prepared.engine,
        command=tuple(command),
        environment=environment,
        # vLLM would send special tokens without their text, and a reply's first token would then seem late.
        request_options={"skip_special_tokens": False} if is_vllm else {},
        omits_zero_cached_tokens=is_vllm,
        versions=versions,
    )


def _shares_a_prefix(prepared: PreparedLlm) -> bool:
    return prepared.point.workload.shared_prefix_tokens is not None
