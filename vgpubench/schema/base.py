"""What all shared types are made of."""

import hashlib
import json
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_jsonable_python


class Frozen(BaseModel):
    """An immutable value that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=())


class Cause(StrEnum):
    """A cause of failure on which something depends. It is set where the failure is first seen, and then passed on."""

    OUT_OF_MEMORY = "out-of-memory"
    DISTURBANCE = "disturbance"
    """Other work used the tenant's cores or GPU."""
    WRONG_OUTPUT = "wrong-output"


class Check(Frozen):
    """One condition of a measurement. `unverified` and `warn` count, but are stated beside the verdict."""

    name: str
    outcome: Literal["pass", "fail", "warn", "unverified"]
    detail: str = ""
    """For people. No decision is taken from these words."""
    cause: Cause | None = None
    """Why it failed, if that is one of the known causes."""

    @classmethod
    def that(cls, name: str, holds: bool, otherwise: str, detail: str = "", cause: Cause | None = None) -> "Check":
        """Pass with `detail` if the condition holds, and fail with `otherwise` and `cause` if it does not."""
        if holds:
            return cls(name=name, outcome="pass", detail=detail)
        return cls(name=name, outcome="fail", detail=otherwise, cause=cause)


def fingerprint(*parts: object) -> str:
    """A short digest that is equal for equal values, in any process and release."""
    text = json.dumps(to_jsonable_python(parts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def first_problem(error: ValidationError) -> str:
    """The first thing that is wrong, after the path of its key."""
    first = error.errors()[0]
    path = ".".join(map(str, first["loc"]))
    return f"{path}: {first['msg']}" if path else first["msg"]
