"""Where the schema of a structured reply goes: in the API's own field, or in a note."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._adapter import Adapter
from .._memory import digest
from .._output import OutputSchema
from .._tools import Tool

SCHEMA_FEATURE = "schema "

_JSON_ONLY = "must be one JSON object that fits this JSON Schema, with no text around it"


class OutputPlan(NamedTuple):
    field: dict[str, Any] | None = None
    standing_note: str = ""
    """About every reply. It is a layer's text, so it is sent once."""
    note: str = ""
    """About this reply only."""


def plan_output(
    adapter: Adapter,
    own: OutputSchema | None,
    this_call: OutputSchema | None,
    with_tools: bool,
    refused: frozenset[str],
) -> OutputPlan:
    """`own` is the conversation's type."""

    def support_for(schema: OutputSchema) -> str:
        if refused and ("output_format" in refused or schema_feature(schema.json_schema) in refused):
            return "none"
        return adapter.output_support(schema.json_schema, with_tools)

    own_field = None
    standing_note = ""
    if own and support_for(own) != "none":
        own_field = own.json_schema
    elif own:
        standing_note = f"Each of your replies that calls no tool {_JSON_ONLY}:\n{_spelt(own)}"
    if this_call is None or this_call == own:
        return OutputPlan(own_field, standing_note)

    note = f"Unless it calls a tool, your next reply {_JSON_ONLY}. This holds for that reply only.\n{_spelt(this_call)}"
    support = support_for(this_call)
    # A field that is in the prefix costs the cache, which only the override of another field has lost already.
    if support == "free" or (support == "prefix" and own_field):
        return OutputPlan(this_call.json_schema, standing_note, note if standing_note else "")
    return OutputPlan(None, standing_note, note)


def schema_feature(schema: dict[str, Any]) -> str:
    """The name under which the refusal of this one output schema is remembered."""
    return f"{SCHEMA_FEATURE}{digest(json.dumps(schema))}"


def strict_tools_feature(tools: Sequence[Tool]) -> str:
    return f"strict tools {digest(json.dumps([tool.parameters for tool in tools if tool.strict]))}"


def enforceable_tools(tools: tuple[Tool, ...], refused: frozenset[str]) -> tuple[Tool, ...]:
    """Without `strict`, if the server could not enforce their schemas."""
    if not refused or strict_tools_feature(tools) not in refused:
        return tools
    return tuple(tool.model_copy(update={"strict": None}) if tool.strict else tool for tool in tools)


def _spelt(schema: OutputSchema) -> str:
    return json.dumps(schema.json_schema, ensure_ascii=False, separators=(",", ":"))
