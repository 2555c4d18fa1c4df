"""A real Triton and a real agent, without a scenario around them."""

import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import tritonclient.grpc as client
from tritonclient.utils import np_to_triton_dtype

from vgpubench.hosts.local_agent import LocalAgent
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.inference.models.prepared import PreparationContext
from vgpubench.kinds.inference.models.triton_config import ModelSetup, triton_config
from vgpubench.kinds.inference.runner.job import Serving
from vgpubench.kinds.inference.runner.triton import Triton
from vgpubench.progress import Progress
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Tenant
from vgpubench.spec.lab import Datasets


def preparation_context(pytorch=None):
    return PreparationContext(Datasets(), lambda: pytorch, Progress(quiet=True))


def local_tenant(installs, name="tenant1"):
    """Its engines go into the current folder."""
    device = Device(kind="gpu", name="A100", pci_id=0x20B2, driver="580.1")
    info = Tenant(name=name, profile="1g.10gb", host="here", device=device)
    link = LocalAgent(installs, tuple(os.sched_getaffinity(0)))
    return ReadyTenant(info, link, on_gpu=False, engines=str(Path("engines").absolute()))


def run_jobs(barrier, tenants, jobs):
    """The outcome of each tenant's job. Its files go into a folder of the tenant's name, in the current one."""
    ended = barrier.run(tenants, jobs, Path.cwd(), update=lambda *_: None)
    return [job.outcome for job in ended]


def with_details(job, **changes):
    return job.model_copy(update={"details": job.details.model_copy(update=changes)})


@contextmanager
def serving(model, installs, provider):
    """Gives a function from input arrays to output arrays."""
    signature = model.metadata.signature
    setup = ModelSetup(signature, Serving(batch_size=16, instances=1, in_flight=1), provider, False, "fp32", 2)
    job = SimpleNamespace(
        model_folder=model.folder,
        model_name="model",
        called_configs={},
        provider=provider,
        triton_config=triton_config(setup),
    )

    def infer(arrays):
        inputs = []
        for tensor, array in zip(signature.inputs, arrays, strict=True):
            inputs.append(client.InferInput(tensor.name, array.shape, np_to_triton_dtype(array.dtype)))
            inputs[-1].set_data_from_numpy(array)
        with client.InferenceServerClient(triton.address) as connection:
            reply = connection.infer("model", inputs)
        return [reply.as_numpy(tensor.name) for tensor in signature.outputs]

    with tempfile.TemporaryDirectory() as folder:
        triton = Triton(installs, Path(folder), token=Path(folder).name)
        try:
            triton.start(job, lambda: time.sleep(0.1))
            yield infer
        finally:
            triton.stop()
