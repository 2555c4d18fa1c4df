"""Turns one point of a workload into what its ranks are told."""

from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.training.data.prepared import PreparedPoint
from vgpubench.kinds.training.points import JobShape, recipe_of_point
from vgpubench.kinds.training.runner.job import DaliSettings, NcclSettings, TrainingSettings
from vgpubench.spec.rulesets import TrainingRules

_LAYERS = 6
_DALI_PREFETCH = 2


def settings_for(
    prepared: PreparedPoint, shape: JobShape, rules: TrainingRules, tenant: ReadyTenant, data: str | None, seed: int
) -> TrainingSettings:
    """`data` is the folder in which the tenant finds the point's data."""
    workload = prepared.point.workload
    given = prepared.point.values
    cores_per_rank = max((tenant.info.cores or 1) // shape.ranks, 1)
    if tenant.on_gpu:
        threads = 1
        workers = max(cores_per_rank - 1, 1)
    else:
        threads = cores_per_rank
        workers = 1
    keys = {
        "model": workload.model,
        "device": "cuda" if tenant.on_gpu else "cpu",
        "precision": prepared.info.precision,
        "batch_size": shape.rank_batch_size,
        "input_size": workload.sample_size,
        "vocabulary": workload.vocabulary_size,
        "layers": workload.layers or _LAYERS,
        "threads": given.get("threads", threads),
        "workers": 0,
        "seed": seed,
        "recipe": recipe_of_point(prepared.point),
        "nccl": NcclSettings(
            channels=given.get("nccl_channels"),
            algorithm=given.get("nccl_algorithm"),
            protocol=given.get("nccl_protocol"),
        ),
        **dict(rules),
    }
    if prepared.data is None:
        return TrainingSettings.model_validate(keys)

    if workload.classifies_images:
        keys["images"] = data
        keys["workers"] = given.get("workers", workers)
        keys["augment"] = given.get("augment") != "off"
        keys["cold_page_cache"] = given.get("page_cache") == "cold"
        keys["dali"] = _dali_settings(prepared, usual_threads=workers)
        if prepared.data.outputs is not None:
            keys["classes"] = prepared.data.outputs
    else:
        keys["sentences"] = data
        keys["vocabulary"] = prepared.data.outputs
        keys["batch_tokens"] = shape.rank_batch_size
        keys["batch_size"] = shape.rank_batch_size // workload.sample_size  # of the warm-up's synthetic sentences
    return TrainingSettings.model_validate(keys)


def _dali_settings(prepared: PreparedPoint, usual_threads: int) -> DaliSettings | None:
    given = prepared.point.values
    if given.get("pipeline") != "dali":
        return None
    cpu_percent = given.get("dali_cpu_percent")
    return DaliSettings(
        threads=given.get("dali_threads", usual_threads),
        prefetch=given.get("dali_prefetch", _DALI_PREFETCH),
        cpu_share=None if cpu_percent is None else cpu_percent / 100,
    )
