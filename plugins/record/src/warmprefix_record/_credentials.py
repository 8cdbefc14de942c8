"""Taking the credentials out of a body before it is logged."""

from collections.abc import Sequence
from typing import Any

from ._intercept.exchange import Json

_MCP_FIELDS = ("authorization", "authorization_token", "headers")


def without_credentials(body: Json, private_fields: Sequence[str]) -> Json:
    """A copy without the fields at a format's private paths, and without the keys of remote MCP servers."""
    # A gateway may take MCP servers in a shape that the format does not know.
    body = body | {name: _without_mcp_keys(body[name]) for name in ("mcp_servers", "tools") if name in body}
    for path in private_fields:
        body = _without_path(body, _folded(path).split("."))
    return body


def _without_mcp_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_mcp_keys(item) for item in value]
    if isinstance(value, dict) and "properties" not in value:
        return {key: _without_mcp_keys(item) for key, item in value.items() if key not in _MCP_FIELDS}
    return value


def _without_path(value: Any, path: list[str]) -> Any:
    if isinstance(value, list):
        return [_without_path(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    first, *rest = path
    kept = {}
    for key, item in value.items():
        if _folded(key) != first:
            kept[key] = item
        elif rest:
            kept[key] = _without_path(item, rest)
    return kept


def _folded(name: str) -> str:
    """Gemini takes both `api_key` and `apiKey`."""
    return name.replace("_", "").lower()
