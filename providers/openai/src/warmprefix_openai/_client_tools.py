"""Tools of OpenAI's own design that the application runs: custom tools, `apply_patch` and `shell`.

A call to one is a `ToolCall` whose `native` is the whole item. Its result goes back as the item that answers it.
"""

import json

from warmprefix import Text, ToolCall, ToolResult

from ._json import Json

CUSTOM = "custom_tool_call"
APPLY_PATCH = "apply_patch_call"
SHELL = "shell_call"

# Every item that makes the API wait for an answer from the application, besides function calls.
_AWAITING_ANSWER = {CUSTOM, APPLY_PATCH, SHELL, "local_shell_call", "computer_call", "mcp_approval_request"}


def is_hosted(shell_call: Json) -> bool:
    """Whether the server runs these commands itself, in a container."""
    environment = shell_call.get("environment") or {}
    return bool(environment.get("type", "local") != "local")


def awaits_answer(item: Json, output: list[Json]) -> bool:
    """Whether the application has to answer this item of a response's `output`."""
    if item.get("type") == "tool_search_call":
        return item.get("execution") == "client"
    if item.get("type") not in _AWAITING_ANSWER:
        return False
    if item["type"] == SHELL and is_hosted(item):
        return False
    answer = f"{item['type']}_output"
    return not any(other.get("type") == answer and other.get("call_id") == item.get("call_id") for other in output)


def read_client_call(item: Json) -> ToolCall | None:
    """The call that an item makes, or None if it is of another kind."""
    call_id = item.get("call_id") or ""
    if item["type"] == CUSTOM:
        return ToolCall.parse(call_id, item.get("name") or "", {"input": item.get("input") or ""}, item)
    if item["type"] == APPLY_PATCH:
        return ToolCall.parse(call_id, "apply_patch", item.get("operation"), item)
    if item["type"] == SHELL:
        return ToolCall.parse(call_id, "shell", item.get("action"), item)
    return None


def client_call_type(call: ToolCall) -> str | None:
    """The type of the item that made this call, or None for a function call."""
    return call.native.get("type") if call.native else None


def patch_output(result: ToolResult) -> Json:
    return {"status": "failed" if result.error else "completed", "output": result.text}


def shell_output(result: ToolResult, call: ToolCall) -> Json:
    fields: Json = {"output": _command_outputs(result)}
    if call.arguments.get("max_output_length") is not None:
        fields["max_output_length"] = call.arguments["max_output_length"]
    return fields


def _command_outputs(result: ToolResult) -> list[Json]:
    """The result's own list of outputs if it gives one, and else its text as the output of one command."""
    texts = [part.text for part in result.content if isinstance(part, Text)]
    outputs = _parse_outputs(texts[0]) if texts else None
    if outputs is None and result.error:
        return [{"stdout": "", "stderr": result.text, "outcome": {"type": "exit", "exit_code": 1}}]
    if outputs is None:
        return [{"stdout": result.text, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
    # Any further text is a note that travels in the result.
    outputs[-1]["stdout"] = "\n\n".join([outputs[-1]["stdout"], *texts[1:]])
    return outputs


def _parse_outputs(text: str) -> list[Json] | None:
    try:
        outputs = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if isinstance(outputs, list) and outputs and all(map(_is_command_output, outputs)):
        return outputs
    return None


def _is_command_output(value: object) -> bool:
    if not isinstance(value, dict) or len(value) != 3:
        return False
    match value:
        case {"stdout": str(), "stderr": str(), "outcome": {"type": "exit", "exit_code": int()} | {"type": "timeout"}}:
            return True
    return False
