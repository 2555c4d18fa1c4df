import numpy as np
import onnxruntime
import pytest

from tests.support.product import shared_data
from tests.support.tenants import serving
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models import synthetic
from vgpubench.kinds.inference.models.built_in import built_in_model, built_in_pytorch_model
from vgpubench.kinds.inference.runner.job import TritonInstalls

BUILT_IN = [
    ("resnet50", "resnet50"),
    ("distilbert", "distilbert"),
    pytest.param("bert", "bert-large", marks=pytest.mark.large),
]


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("name", "file"), BUILT_IN)
def test_the_hubs_weights_give_pytorchs_outputs(name, file, quiet):
    reference = np.load(shared_data(f"models/{file}.npz"))
    model = built_in_model(name, None, quiet)
    session = onnxruntime.InferenceSession(model.path)

    outputs = session.run(None, {tensor.name: reference[tensor.name] for tensor in model.metadata.signature.inputs})

    for tensor, output in zip(model.metadata.signature.outputs, outputs, strict=True):
        np.testing.assert_allclose(output, reference[tensor.name], atol=1e-3, rtol=0)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("name", "file"), BUILT_IN)
def test_the_pytorch_provider_gives_transformers_outputs_through_triton(name, file, triton_with_pytorch, quiet):
    reference = np.load(shared_data(f"models/{file}.npz"))
    model = built_in_pytorch_model(name, None, built_in_model(name, None, quiet), quiet)
    signature = model.metadata.signature

    with serving(model, TritonInstalls(pytorch=triton_with_pytorch), "pytorch") as infer:
        outputs = infer([reference[tensor.name] for tensor in signature.inputs])

    for tensor, output in zip(signature.outputs, outputs, strict=True):
        np.testing.assert_allclose(output, reference[tensor.name], atol=1e-3, rtol=0)


def test_a_folder_with_another_model_is_refused(tiny_resnet, quiet, tmp_path):
    with pytest.raises(InputError, match="does not hold bert: its model_type is 'resnet'"):
        built_in_model("bert", tiny_resnet, quiet)
    with pytest.raises(InputError, match=r"has no config\.json"):
        built_in_model("bert", tmp_path, quiet)


@pytest.mark.parametrize("count", [8, 10_833])
def test_synthetic_lengths_are_spread_like_squads(count):
    lengths = synthetic.token_lengths(count)

    assert 165 < lengths.mean() < 180
    assert lengths.min() < 100 < 280 < lengths.max() <= 384
