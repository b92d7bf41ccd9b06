"""Validated settings: a wrong value is rejected when the object is created, not in the middle of a run."""

from collections.abc import Callable
from typing import Annotated, cast, dataclass_transform

from pydantic import ConfigDict, Field, validate_call
from pydantic.dataclasses import dataclass

Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]

_CONFIG = ConfigDict(extra="forbid", arbitrary_types_allowed=True, coerce_numbers_to_str=True)


@dataclass_transform(frozen_default=True)
def settings[Class](cls: type[Class]) -> type[Class]:
    """Turn a class into a frozen dataclass whose fields are validated against their annotations."""
    return cast(type[Class], dataclass(cls, frozen=True, config=_CONFIG))


def checked[Function: Callable[..., object]](function: Function) -> Function:
    """Check a function's arguments against their annotations."""
    return validate_call(config=_CONFIG)(function)
