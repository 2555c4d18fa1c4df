"""JSON Schemas for editors. They accept every spelling that the loader does, and catch misspelt keys and values."""

import re
from typing import Any

from pydantic import BaseModel

from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import all_modes, workload_types

FILES: dict[str, type[BaseModel]] = {"scenario": Scenario, "lab": Lab}
_LISTED_LAST = ("provider", "torch_export", "cuda_graphs")
"""The published schema keeps the order of its keys, and these workload keys follow those of training."""


def json_schema(kind: str) -> dict[str, Any]:
    strict = FILES[kind].model_json_schema()
    definitions = strict.pop("$defs")
    if "Workload" in definitions:
        definitions["Workload"] = _workload_of_any_kind(definitions["Workload"])
    sections = {name: _lenient(definition) for name, definition in definitions.items()}
    root = _lenient(strict) | ({"type": ["object", "null"]} if "required" not in strict else {})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": sections}


def _workload_of_any_kind(common: dict[str, Any]) -> dict[str, Any]:
    """One definition with the keys of all kinds. A key that several kinds have is described by the first."""
    properties: dict[str, Any] = {}
    for workload_type in workload_types():
        for key, definition in workload_type.model_json_schema()["properties"].items():
            properties.setdefault(key, definition)
    properties["modes"]["items"] = {"enum": all_modes()}
    for key in _LISTED_LAST:
        properties[key] = properties.pop(key)
    return common | {"properties": properties, "description": "A model, and the modes in which to measure it."}


def _lenient(schema: dict[str, Any]) -> dict[str, Any]:
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    kind = schema.get("type")
    if "anyOf" in schema:
        return notes | {"anyOf": list(map(_lenient, schema["anyOf"]))}
    if "enum" in schema:
        spellings = "|".join(
            "[ _-]*".join(f"[{c}{c.upper()}]" for c in re.sub("[ _-]", "", one)) for one in schema["enum"]
        )
        truths = [{"type": "boolean"}] * ("on" in schema["enum"])
        return notes | {"anyOf": [{"enum": schema["enum"]}, {"type": "string", "pattern": f"^({spellings})$"}, *truths]}
    if kind == "array":
        item = _lenient(schema["items"])
        return notes | {"anyOf": [{"type": "array", "items": item}, item]}
    if kind == "object" and "properties" in schema:
        return schema | {"properties": {name: _lenient(one) for name, one in schema["properties"].items()}}
    if kind == "object":
        return notes | {"type": "object"}
    if kind in ("integer", "number"):
        return notes | {"anyOf": [schema, {"type": "string", "pattern": r"^[0-9][0-9._]* ?[A-Za-z%]*$"}]}
    if kind == "boolean":
        return notes | {"type": ["boolean", "string"]}
    return notes | {"type": ["string", "number"]} if kind == "string" else schema
