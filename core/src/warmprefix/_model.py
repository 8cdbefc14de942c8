"""The base of every contract."""

from collections.abc import Mapping
from functools import partial
from operator import eq
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

_set = object.__setattr__


class Frozen(BaseModel):
    # Deferred schemas keep `import warmprefix` quick.
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, ser_json_bytes="base64", val_json_bytes="base64"
    )

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        # A request makes dozens of copies, and pydantic's general way takes four times as long.
        if deep or not update or self.__pydantic_extra__ is not None:
            return super().model_copy(update=update, deep=deep)
        copied = object.__new__(type(self))
        private = self.__pydantic_private__
        _set(copied, "__dict__", {**self.__dict__, **update})
        _set(copied, "__pydantic_fields_set__", self.__pydantic_fields_set__.union(update))
        _set(copied, "__pydantic_extra__", None)
        _set(copied, "__pydantic_private__", private and dict(private))
        return copied


def unstored_default(default: Any, **constraints: Any) -> Any:
    """A field that is not written while it has its default, so that it changes no byte for those who do not use it."""
    # Not a Python function: pydantic would turn an interrupt that came inside one into an error of its own.
    return Field(default=default, exclude_if=partial(eq, default), **constraints)
