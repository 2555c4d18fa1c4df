"""The files that a new study starts from."""

import json
from pathlib import Path

from vgpubench.shipped import shipped
from vgpubench.spec.json_schema import FILES, json_schema

_SCENARIOS = Path("scenarios")
_SCHEMAS = Path(".schemas")


def write_starter_files() -> dict[Path, bool]:
    """Write a lab file, the scenarios and their JSON Schemas into the current folder.

    Returns, for the lab file and each scenario, whether it was written: only the schemas are ever replaced.
    """
    _SCENARIOS.mkdir(exist_ok=True)
    _SCHEMAS.mkdir(exist_ok=True)
    for name in FILES:
        (_SCHEMAS / f"{name}.json").write_text(json.dumps(json_schema(name), indent=1), encoding="utf-8")

    written = _copy_unless_present(shipped("templates") / "lab.yaml", Path("lab.yaml"), f"{_SCHEMAS}/lab.json")
    for source in sorted(shipped("scenarios").glob("*.yaml")):
        written |= _copy_unless_present(source, _SCENARIOS / source.name, f"../{_SCHEMAS}/scenario.json")
    return written


def _copy_unless_present(source: Path, target: Path, schema: str) -> dict[Path, bool]:
    """Copy a file under the comment that tells an editor its schema. The user's may also end in `.yml`."""
    for existing in (target, target.with_suffix(".yml")):
        if existing.exists():
            return {existing: False}
    target.write_bytes(f"# yaml-language-server: $schema={schema}\n".encode() + source.read_bytes())
    return {target: True}
