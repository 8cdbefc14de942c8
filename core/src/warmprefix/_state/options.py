"""What is saved of the SDK's arguments. A path such as `tools.headers` goes through lists, in any spelling."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

EXTRA_BODY = "extra_body"


def storable(options: Mapping[str, Any], private: Iterable[str]) -> dict[str, Any]:
    """The options as JSON, without what is at the `private` paths, and without those that JSON cannot hold."""
    stored = {}
    for name, value in options.items():
        try:
            stored[name] = to_jsonable_python(value, exclude_none=not isinstance(value, dict), bytes_mode="base64")
        except (PydanticSerializationError, ValueError):
            continue
    for path in private:
        for holder, key in list(_find(stored, path)):
            del holder[key]
    return stored


def needed_again(options: Mapping[str, Any], private: Iterable[str]) -> set[str]:
    """The paths of what is not saved, though it says what a request means, and not only how it travels."""
    bodies = {path for path in private if path.endswith(EXTRA_BODY)}
    needed = {path for path in bodies if any(holder[key] for holder, key in _find(options, path))}
    unsaved = options.keys() - storable(options, ()).keys() - {*private, "timeout"}
    return needed | {name for name in unsaved if options[name]}


def is_given(options: Mapping[str, Any], path: str) -> bool:
    return any(_find(options, path))


def _find(value: Any, path: str) -> Iterator[tuple[Any, str]]:
    """Each mapping that holds the end of the path, with its key."""
    if isinstance(value, BaseModel):
        value = {name: getattr(value, name) for name in value.model_fields_set}
    if isinstance(value, list | tuple):
        for item in value:
            yield from _find(item, path)
    elif isinstance(value, Mapping):
        first, _, rest = path.partition(".")
        for key in value:
            if _unspelt(key) == _unspelt(first):
                yield from _find(value[key], rest) if rest else [(value, key)]


def _unspelt(key: object) -> str:
    return str(key).replace("_", "").lower()
