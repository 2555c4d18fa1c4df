"""Advice as text, and as JSON."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from vgpubench.analysis.advice import Prediction, Service, ServicePlan
from vgpubench.analysis.allocation import Allocation
from vgpubench.analysis.packing import GpuPlan
from vgpubench.gpus.placement import describe
from vgpubench.kinds.reader import TOKENS_PER_S
from vgpubench.report.blocks import Table
from vgpubench.report.figures import MISSING, number, percent
from vgpubench.report.instructions import add_instructions
from vgpubench.report.plain_text import PlainText
from vgpubench.report.wording import sentence
from vgpubench.schema.instructions import Instruction

_UNLISTED_SLICES = (
    "Note: these slices are not in the catalogue, so only the layouts that were measured are considered. "
    "Measure full layouts to widen the choice."
)

_Instructions = Mapping[str, Sequence[Instruction]]
"""How to apply each layout."""


def advice_text(
    prediction: Prediction, price: float | None, scenario_files: Sequence[str], instructions: _Instructions
) -> str:
    """The advice for a reader. `price` is that of a GPU-hour, and the files would confirm the prediction."""
    allocation = prediction.results[0].allocation
    text = PlainText()
    text.add_line(
        f"Prediction, not a measurement: {prediction.gpus} × {_hardware_name(allocation)} "
        f"({allocation.platform.name}), with {prediction.headroom:.0%} headroom."
    )
    text.add_line()
    text.add_table(_layouts_table(prediction))
    text.add_table(_services_table(prediction, price))
    text.add_line(
        "Each slice is counted at the lowest rate measured for its profile, and slices are assumed to add up."
    )
    if prediction.backtests:
        text.add_line("The same prediction for the splits that were measured, each from the other scenarios:")
        text.add_table(_backtests_table(prediction))
    else:
        text.add_line("Its error is unknown: no measured split can be predicted from the other scenarios.")
    for note in advice_notes(prediction):
        text.add_line(note)
    if prediction.gpus > 1 and any(instructions.values()):
        text.add_line("The steps below are for one GPU. Where they name GPU 0, put in each GPU's own number.")
    for layout, own_instructions in instructions.items():
        if own_instructions:
            text.add_line()
            text.add_line(f"To apply {layout}:")
            add_instructions(text, own_instructions)
    for file in scenario_files:
        text.add_line(f"To confirm it: vgpubench run {file}")
    return str(text)


def advice_json(
    prediction: Prediction, price: float | None, scenario_files: Sequence[str], instructions: _Instructions
) -> str:
    """The same for programs."""
    layouts = []
    for gpu_plan, count in prediction.gpu_plans.items():
        own_instructions = instructions.get(describe(use.profile for use in gpu_plan), ())
        layout = {
            "count": count,
            "slices": [use._asdict() for use in gpu_plan],
            "instructions": [instruction.model_dump() for instruction in own_instructions],
        }
        layouts.append(layout)
    services = []
    for plan in prediction.service_plans:
        figures = {
            "capacity": plan.capacity,
            "rates": plan.rates,
            "cost_per_million": plan.cost_per_million(price),
            "provider": plan.provider,
            "unit": plan.unit,
        }
        services.append(asdict(plan.service) | figures)
    backtests = []
    for backtest in prediction.backtests:
        subject = backtest.result.subject
        backtests.append(
            {
                "scenario": subject.scenario,
                "model": subject.model,
                "predicted": backtest.predicted,
                "measured": backtest.measured,
            }
        )
    allocation = prediction.results[0].allocation
    document = {
        "predicted": True,
        "gpus": prediction.gpus,
        "gpu": allocation.board_name,
        "platform": allocation.platform.name,
        "headroom_percent": 100 * prediction.headroom,
        "layouts": layouts,
        "services": services,
        "checked_against": backtests,
        "notes": advice_notes(prediction),
        "scenario_files": scenario_files,
    }
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def advice_notes(prediction: Prediction) -> list[str]:
    """The caveats and the labels of the results that a prediction rests on."""
    notes = []
    for result in prediction.results:
        notes += [f"Note: {result.scenario}: {note}" for note in result.evidence.notes]
    for plan in prediction.service_plans:
        for result in plan.misfits:
            layout = f"{result.allocation.layout} ({result.scenario})"
            notes.append(f"Note: {result.subject.workload.title} does not fit {layout}: {result.misfit}")
    if prediction.only_measured_layouts:
        notes.append(_UNLISTED_SLICES)
    for result in prediction.results:
        if result.scheduling:
            notes.append(f"Based on: The vGPU scheduler's policy {result.scheduling}.")
        if result.evidence.label:
            notes.append(f"Based on: {sentence(result.evidence.label)}")
    return list(dict.fromkeys(notes))


def _hardware_name(allocation: Allocation) -> str:
    if allocation.board:
        return allocation.board.title
    if allocation.gpus:
        return allocation.board_name or "GPU"
    return "machine like the one measured"


def _service_name(service: Service) -> str:
    if not service.bounds_ms:
        return f"{service.model}, offline"
    return f"{service.model} within {service.bounds_in_words}"


def _layouts_table(prediction: Prediction) -> Table:
    rows = []
    for gpu_plan, count in prediction.gpu_plans.items():
        layout = describe(use.profile for use in gpu_plan)
        rows.append((str(count), layout, _uses(gpu_plan, prediction)))
    return Table(("Count", "Layout", "Serves"), rows, text_columns=3)


def _uses(gpu_plan: GpuPlan, prediction: Prediction) -> str:
    """Such as `4g.40gb: bert within 130 ms; 3 × 1g.10gb: spare`."""
    parts = []
    for use, count in Counter(gpu_plan).items():
        slices = describe([use.profile] * count)
        if use.service is None:
            parts.append(f"{slices}: spare")
        else:
            parts.append(f"{slices}: {_service_name(prediction.service_plans[use.service].service)}")
    return "; ".join(parts)


def _services_table(prediction: Prediction, price: float | None) -> Table:
    has_tokens = any(plan.unit == TOKENS_PER_S for plan in prediction.service_plans)
    rows = []
    for plan in prediction.service_plans:
        row = (
            _service_name(plan.service),
            plan.provider or MISSING,
            plan.results[0].subject.workload.precision or MISSING,
            _what_is_counted(plan) if has_tokens else MISSING,
            number(plan.service.rate),
            number(plan.capacity),
            percent(1 - plan.service.rate / plan.capacity),
            number(plan.cost_per_million(price)),
        )
        rows.append(row)
    text_headings = ("Service", "Provider", "Precision", "Counted in")
    headings = (*text_headings, "Demand/s", "Predicted capacity/s", "Headroom", "Cost per million")
    return Table(headings, rows, len(text_headings)).without_empty_columns()


def _what_is_counted(plan: ServicePlan) -> str:
    """Such as `output tokens (1024 in, 128 out)`."""
    if plan.unit != TOKENS_PER_S:
        return "samples"
    result = plan.results[0]
    lengths = "" if result.evidence.is_imported else result.subject.workload.variant
    return f"output tokens ({lengths})" if lengths else "output tokens"


def _backtests_table(prediction: Prediction) -> Table:
    rows = []
    for backtest in prediction.backtests:
        subject = backtest.result.subject
        error = backtest.predicted / backtest.measured - 1
        figures = (number(backtest.predicted), number(backtest.measured), f"{error:+.1%}")
        rows.append((subject.scenario, subject.workload.title, *figures))
    return Table(("Scenario", "Model", "Predicted/s", "Measured/s", "Error"), rows, text_columns=2)
