"""The fields of a body beside its prompt: the output's limit and format, and the choice of tool."""

import json
from collections.abc import Mapping
from typing import Any

from warmprefix import Request
from warmprefix.toolkit import grammar_schema, respell

from ._blocks import Json
from ._dialects import Dialect


def thinking_budget(options: Mapping[str, Any]) -> int:
    """The tokens of Claude's manual thinking budget, or 0."""
    thinking = (options.get("additionalModelRequestFields") or {}).get("thinking") or {}
    return int(thinking.get("budget_tokens", 0)) if thinking.get("type") == "enabled" else 0


def tool_config(own_tools: list[Json], given: Json, request: Request) -> Json | None:
    """The conversation's tools, with those and the choice that the options give. None for a request without tools."""
    tools = [*own_tools, *given.get("tools", ())]
    if not tools or request.forbid_calls:  # No `toolChoice` forbids calls.
        return None
    choice = given.get("toolChoice")
    if not choice or request.plain_text:
        return {"tools": tools}
    if "tool" in choice:
        choice = {"tool": {"name": respell(choice["tool"]["name"])}}
    return {"tools": tools, "toolChoice": choice}


def set_output(body: Json, request: Request) -> None:
    output = dict(body.pop("outputConfig", {}))
    if request.plain_text:
        output.pop("textFormat", None)
    elif request.output is not None:
        schema = json.dumps(grammar_schema(request.output) or request.output, ensure_ascii=False)
        output["textFormat"] = {"type": "json_schema", "structure": {"jsonSchema": {"name": "reply", "schema": schema}}}
    if output:
        body["outputConfig"] = output


def limit_output(body: Json, dialect: Dialect) -> None:
    """Ask for as little as the model takes. That must exceed a thinking budget, whose change would lose the entry."""
    least = max(thinking_budget(body) + 1, dialect.least_output_tokens)
    inference = body.get("inferenceConfig", {})
    body["inferenceConfig"] = inference | {"maxTokens": min(least, inference.get("maxTokens", least))}
