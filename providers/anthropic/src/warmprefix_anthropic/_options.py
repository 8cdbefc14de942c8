"""The fields of a body beside its prompt: the output's limit and format, the choice of tool, the container."""

from collections.abc import Mapping
from typing import Any

from warmprefix.toolkit import ModelProfile, grammar_schema

from ._blocks import Json
from ._mending import legal_name

DEFAULT_MAX_TOKENS = 8192
_USUAL_MAX_OUTPUT = 64_000


def _thinking_budget(fields: Mapping[str, Any]) -> int:
    """The tokens of a manual thinking budget, or 0."""
    thinking = fields.get("thinking") or {}
    return int(thinking.get("budget_tokens", 0)) if thinking.get("type") == "enabled" else 0


def default_max_tokens(fields: Json, profile: ModelProfile) -> int:
    """`max_tokens` covers thinking too, and has to exceed a manual budget."""
    budget = _thinking_budget(fields)
    if budget < DEFAULT_MAX_TOKENS:
        return DEFAULT_MAX_TOKENS
    return max(min(budget + DEFAULT_MAX_TOKENS, profile.max_output_tokens or _USUAL_MAX_OUTPUT), budget + 1)


def least_max_tokens(body: Json) -> int:
    """0 only writes the entry, but some settings refuse it, and changing those would lose the entry."""
    budget = _thinking_budget(body)
    if budget >= body["max_tokens"] > 0:
        return 1  # Interleaved thinking lets the budget exceed the limit.
    if budget:
        return budget + 1
    has_format = (body.get("output_config") or {}).get("format") or body.get("output_format")
    return 1 if has_format or _forces_tool(body) else 0


def body_fields(options: Mapping[str, Any]) -> Json:
    return {**options, **(options.get("extra_body") or {})}


def thinks_adaptively(fields: Json) -> bool:
    """That is the default of every model that can append an effort."""
    return bool((fields.get("thinking") or {}).get("type", "adaptive") == "adaptive")


def prewarm_may_generate(options: Mapping[str, Any]) -> bool:
    """Whether a prewarm under these options may bill real output: manual thinking, or the server's own summary."""
    fields = body_fields(options)
    edits = (fields.get("context_management") or {}).get("edits") or ()
    return bool(_thinking_budget(fields)) or any(edit.get("type", "").startswith("compact") for edit in edits)


def _forces_tool(body: Json) -> bool:
    return (body.get("tool_choice") or {}).get("type") in ("any", "tool")


def respell_tool_choice(body: Json) -> None:
    choice = body.get("tool_choice") or {}
    if choice.get("type") == "tool" and "name" in choice:
        body["tool_choice"] = choice | {"name": legal_name(choice["name"])}


def name_container(body: Json, container_id: str) -> None:
    """Say where a server call is running. A container that the options name stands."""
    given = body.setdefault("container", container_id)
    if isinstance(given, dict) and not given.get("id"):
        body["container"] = given | {"id": container_id}


def ask_for_prose(body: Json, forbid_calls: bool) -> None:
    """Take out whatever would keep the reply from being plain text."""
    body.pop("output_format", None)
    output_config = body.get("output_config") or {}
    if "format" in output_config:
        body["output_config"] = {key: value for key, value in output_config.items() if key != "format"}
        if not body["output_config"]:
            del body["output_config"]
    if _forces_tool(body):
        del body["tool_choice"]
    # Another tool choice loses the cached messages, so calls are forbidden only when there is no other way.
    if forbid_calls and body.get("tools"):
        body["tool_choice"] = {"type": "none"}


def ask_for_output(body: Json, schema: Json) -> None:
    output_format = {"type": "json_schema", "schema": grammar_schema(schema) or schema}
    body["output_config"] = (body.get("output_config") or {}) | {"format": output_format}
