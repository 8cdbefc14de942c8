"""Where the schema of a structured reply goes: in the API's own field, or in a note."""

import json
from dataclasses import dataclass
from typing import Any

from .._adapter import Adapter
from .._output import OutputSchema

_JSON_ONLY = "must be one JSON object that fits this JSON Schema, with no text around it"


@dataclass(frozen=True)
class OutputPlan:
    field: dict[str, Any] | None = None
    standing_note: str = ""
    """About every reply. It is a layer's text, so it is sent once."""
    note: str = ""
    """About this reply only."""


def plan_output(
    adapter: Adapter, own: OutputSchema | None, this_call: OutputSchema | None, with_tools: bool
) -> OutputPlan:
    """`own` is the conversation's type."""
    own_field = None
    standing_note = ""
    if own and adapter.output_support(own.json_schema, with_tools) != "none":
        own_field = own.json_schema
    elif own:
        standing_note = f"Each of your replies that calls no tool {_JSON_ONLY}:\n{_spelt(own)}"
    if this_call is None or this_call == own:
        return OutputPlan(own_field, standing_note)

    note = f"Unless it calls a tool, your next reply {_JSON_ONLY}. This holds for that reply only.\n{_spelt(this_call)}"
    support = adapter.output_support(this_call.json_schema, with_tools)
    # A field that is in the prefix costs the cache, which only the override of another field has lost already.
    if support == "free" or (support == "prefix" and own_field):
        return OutputPlan(this_call.json_schema, standing_note, note if standing_note else "")
    return OutputPlan(None, standing_note, note)


def _spelt(schema: OutputSchema) -> str:
    return json.dumps(schema.json_schema, ensure_ascii=False, separators=(",", ":"))
