"""Wire JSON, as it comes from the SDK."""

from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]


def as_json(value: Any) -> Json:
    """The fields of a dict or of an SDK object. Raises TypeError for anything else."""
    if isinstance(value, dict):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    if not hasattr(value, "model_dump"):
        raise TypeError(f"it is a {type(value).__name__}, not a dict or an SDK object")
    # Compatible servers' replies do not always fit the SDK's types, but they dump whole.
    fields: Json = value.model_dump(by_alias=True, exclude_unset=True, warnings=False)
    return fields


def without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def body_fields(options: Mapping[str, Any]) -> Json:
    return {**options, **(options.get("extra_body") or {})}
