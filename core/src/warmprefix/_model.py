"""The base of every contract."""

from collections.abc import Mapping
from functools import cache, partial
from operator import eq
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

_set = object.__setattr__


class Frozen(BaseModel):
    # Deferred schemas keep `import warmprefix` quick.
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, ser_json_bytes="base64", val_json_bytes="base64"
    )

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        if deep or not update or self.__pydantic_extra__ is not None:
            return super().model_copy(update=update, deep=deep)
        return _with(self, update)


Model = TypeVar("Model", bound=Frozen)


def trusted(kind: type[Model], /, **fields: Any) -> Model:
    """A model of values that are known to be valid. The defaults of the others are shared, so never change them."""
    blank: Model = _blank(kind)
    return _with(blank, fields)


@cache
def _blank(kind: Any) -> Any:
    kind.model_rebuild()  # Validation would have built the deferred schema, which a dump needs.
    blank = kind.model_construct()
    _set(blank, "__dict__", dict.fromkeys(kind.model_fields) | vars(blank))  # A dump keeps this order.
    return blank


def _with(model: Model, fields: Mapping[str, Any]) -> Model:
    """A request makes dozens of models, and pydantic's general ways to build and copy take several times as long."""
    copied = object.__new__(type(model))
    private = model.__pydantic_private__
    _set(copied, "__dict__", {**model.__dict__, **fields})
    _set(copied, "__pydantic_fields_set__", model.__pydantic_fields_set__.union(fields))
    _set(copied, "__pydantic_extra__", None)
    _set(copied, "__pydantic_private__", private and dict(private))
    return copied


def unstored_default(default: Any, **constraints: Any) -> Any:
    """A field that is not written while it has its default, so that it changes no byte for those who do not use it."""
    # Not a Python function: pydantic would turn an interrupt that came inside one into an error of its own.
    return Field(default=default, exclude_if=partial(eq, default), **constraints)
