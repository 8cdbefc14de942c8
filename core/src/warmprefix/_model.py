"""The base of every contract."""

from functools import partial
from operator import eq
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Frozen(BaseModel):
    # Deferred schemas keep `import warmprefix` quick.
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, ser_json_bytes="base64", val_json_bytes="base64"
    )


def unstored_default(default: Any, **constraints: Any) -> Any:
    """A field that is not written while it has its default, so that it changes no byte for those who do not use it."""
    # Not a Python function: pydantic would turn an interrupt that came inside one into an error of its own.
    return Field(default=default, exclude_if=partial(eq, default), **constraints)
