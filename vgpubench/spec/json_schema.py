"""JSON Schemas for editors. They accept every spelling that the loader does, and catch misspelt keys and values."""

from typing import Any

from pydantic import BaseModel

from vgpubench.spec.fields import any_spelling
from vgpubench.spec.lab import lab_type
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import all_modes, workload_types

Schema = dict[str, Any]

FILES: dict[str, type[BaseModel]] = {"scenario": Scenario, "lab": lab_type()}
_NUMBER_WITH_UNIT = r"^[pP]?([0-9.][0-9._]* ?[A-Za-zµμ%]* ?){1,4}$"
_AFTER_TRAINING = ("provider", "torch_export", "cuda_graphs")
"""The published schema keeps the order of its keys, and these keys of inference follow those of training."""
_LAST = ("latency_percentile", "isolation_load", "hub", "triton_model", "tokenizer", "max_tokens")
"""These follow the keys of all kinds."""


def json_schema(file_type: str) -> Schema:
    """The schema of a `scenario` or a `lab` file."""
    strict = FILES[file_type].model_json_schema()
    definitions = strict.pop("$defs")
    if "Workload" in definitions:
        definitions |= _workload_definitions(definitions["Workload"])
    root = _lenient(strict)
    if "required" not in strict:
        root["type"] = ["object", "null"]  # the file may be empty
    sections = {name: _lenient(definition) for name, definition in definitions.items()}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": sections}


def _workload_definitions(common: Schema) -> dict[str, Schema]:
    """One definition with the keys of all kinds, and those of the sections within them.

    A key that several kinds have is described by the first, and takes the values of any.
    """
    properties: dict[str, Any] = {}
    sections: dict[str, Schema] = {}
    for workload_type in workload_types():
        own = workload_type.model_json_schema()
        sections |= own.get("$defs", {})
        for key, definition in own["properties"].items():
            known = properties.setdefault(key, definition)
            if "anyOf" in known:
                known["anyOf"] += [option for option in definition.get("anyOf", []) if option not in known["anyOf"]]
        if workload_type.KIND == "training":
            for key in _AFTER_TRAINING:
                properties[key] = properties.pop(key)
    for key in _LAST:
        properties[key] = properties.pop(key)
    properties["modes"]["items"] = {"enum": all_modes()}
    description = "A model, and the modes in which to measure it."
    workload = common | {"properties": properties, "required": ["model"], "description": description}
    return {"Workload": workload, **sections}


def _lenient(schema: Schema) -> Schema:
    """One of pydantic's schemas, widened to the other spellings that the loader accepts."""
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    if "anyOf" in schema:
        return notes | {"anyOf": [_lenient(option) for option in schema["anyOf"]]}
    if "enum" in schema:
        return notes | {"anyOf": _spellings_of(schema["enum"])}
    match schema.get("type"):
        case "object" if "properties" in schema:
            properties = {key: _lenient(value) for key, value in schema["properties"].items()}
            return schema | {"properties": properties}
        case "object":
            return notes | {"type": "object"}
        case "array":
            item = _lenient(schema["items"])
            return notes | {"anyOf": [{"type": "array", "items": item}, item]}
        case "integer" | "number":
            return notes | {"anyOf": [schema, {"type": "string", "pattern": _NUMBER_WITH_UNIT}]}
        case "boolean":
            return notes | {"type": ["boolean", "string"]}
        case "string" if "pattern" in schema:
            return schema
        case "string":
            return notes | {"type": ["string", "number"]}
        case _:
            return schema


def _spellings_of(choices: list[str]) -> list[Schema]:
    """Schemas for the choices themselves, which an editor offers, and for their other spellings."""
    patterns = "|".join(any_spelling(choice) for choice in choices)
    schemas: list[Schema] = [{"enum": choices}, {"type": "string", "pattern": f"^({patterns})$"}]
    if "on" in choices:
        schemas.append({"type": "boolean"})  # an editor's YAML reads `on` and `off` as booleans
    return schemas
