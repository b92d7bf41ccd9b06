"""Validated settings: a wrong value is rejected when the object is created, not in the middle of a run."""

from collections.abc import Callable
from typing import Annotated, TypeVar, cast, dataclass_transform

from pydantic import ConfigDict, Field, validate_call
from pydantic.dataclasses import dataclass

Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]

_CONFIG = ConfigDict(extra="forbid", arbitrary_types_allowed=True, coerce_numbers_to_str=True)
_Class = TypeVar("_Class")
_Function = TypeVar("_Function", bound=Callable[..., object])


@dataclass_transform(frozen_default=True)
def settings(cls: type[_Class]) -> type[_Class]:
    """Turn a class into a frozen dataclass whose fields are validated against their annotations."""
    return cast(type[_Class], dataclass(cls, frozen=True, config=_CONFIG))


def checked(function: _Function) -> _Function:
    """Check a function's arguments against their annotations."""
    return validate_call(config=_CONFIG)(function)
