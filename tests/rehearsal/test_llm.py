"""A language model on two SSH guests, in real containers. llama.cpp stands in for vLLM."""

import pytest

from tests.support.product import counted, csv_rows


@pytest.mark.slow
@pytest.mark.usefixtures("llama_cpp", "brisk")
def test_each_slice_serves_the_model_in_its_own_container(lab):
    lab.write_llm_scenario("llm-8b-2x3g", repeats=1)

    lab.vgpubench("run", "llm-8b-2x3g")

    (row,) = csv_rows()
    (result,) = counted("result")
    assert (row["layout"], row["unit"], row["valid"]) == ("2 × 3g.40gb", "tokens/s", "true")
    assert "rehearsal" in row["label"]
    assert len({tenant.vm for tenant in result.tenants}) == 2
    assert not lab.docker.containers("--all")
