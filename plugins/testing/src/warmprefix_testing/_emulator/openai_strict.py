"""What OpenAI refuses, beyond what every emulator does."""

import re

from . import openai_files, openai_options, openai_updates, schemas
from .openai_common import require_at_most, require_one_of
from .prompt import as_blocks
from .records import Json
from .refusal import Refusal

NAME_PATTERN = r"^[a-zA-Z0-9_-]+$"
MAX_NAME_LENGTH = 64
MAX_ID_LENGTH = 64
MAX_ID_LENGTH_BEFORE_GPT_5 = 40
MAX_CHAT_TOOLS = 128
NOT_AT_ROOT = (*schemas.COMBINATORS, "enum", "not")
ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}


def check_chat(body: Json, version: tuple[int, int]) -> None:
    openai_options.check_chat(body)
    tools = body.get("tools") or []
    if len(tools) > MAX_CHAT_TOOLS:
        raise Refusal(
            f"Invalid 'tools': array too long. Expected an array with maximum length {MAX_CHAT_TOOLS}, but got an "
            f"array with length {len(tools)} instead.",
            param="tools",
            code="array_above_max_length",
        )
    for index, tool in enumerate(tools):
        require_one_of(tool["type"], ("function", "custom"), f"tools[{index}].type")
        if tool["type"] == "function":
            check_function(tool["function"], f"tools[{index}].function")
    output = (body.get("response_format") or {}).get("json_schema")
    if output:
        check_output_format(output, "response_format.json_schema")

    longest_id = MAX_ID_LENGTH if version >= (5, 0) else MAX_ID_LENGTH_BEFORE_GPT_5
    for index, entry in enumerate(body["messages"]):
        check_chat_message(entry, body["model"], f"messages[{index}]", longest_id)


def check_chat_message(message: Json, model: str, path: str, longest_id: int) -> None:
    for number, call in enumerate(message.get("tool_calls") or ()):
        where = f"{path}.tool_calls[{number}]"
        require_at_most(call["id"], longest_id, f"{where}.id")
        check_name(call[call["type"]]["name"], f"{where}.function.name")
    for number, part in enumerate(as_blocks(message.get("content"))):
        openai_files.check_chat_part(part, message["role"], model, path, number)


def check_responses(body: Json, items: list[Json]) -> None:
    openai_options.check_responses(body, items)
    openai_updates.check_none_adjacent(items)
    check_tools(body.get("tools") or [], "tools")
    output = (body.get("text") or {}).get("format") or {}
    if output.get("type") == "json_schema":
        check_output_format(output, "text.format")
    for index, item in enumerate(items):
        check_item(item, f"input[{index}]")


def check_tools(tools: list[Json], path: str) -> None:
    for index, tool in enumerate(tools):
        if tool["type"] == "function":
            check_function(tool, f"{path}[{index}]")


def check_item(item: Json, path: str) -> None:
    kind = item.get("type") or "message"
    prefix = ID_PREFIXES.get(kind, "")
    if item.get("id") and not item["id"].startswith(prefix):
        message = f"Invalid '{path}.id': '{item['id']}'. Expected an ID that begins with '{prefix}'."
        raise Refusal(message, param=f"{path}.id", code="invalid_value")
    if kind == "function_call":
        require_not_empty(item["call_id"], f"{path}.call_id")
        require_at_most(item["call_id"], MAX_ID_LENGTH, f"{path}.call_id")
        check_name(item["name"], f"{path}.name")
    elif kind == "additional_tools":
        check_tools(item["tools"], f"{path}.tools")
    elif kind in ("message", "function_call_output"):
        field = "content" if kind == "message" else "output"
        for number, part in enumerate(as_blocks(item.get(field))):
            openai_files.check_responses_part(part, f"{path}.{field}[{number}]")


def require_not_empty(text: str, param: str) -> None:
    if not text:
        message = f"Invalid '{param}': empty string. Expected a string with minimum length 1."
        raise Refusal(message, param=param, code="empty_string")


def check_name(name: str, param: str, longest: int = MAX_NAME_LENGTH) -> None:
    require_not_empty(name, param)
    require_at_most(name, longest, param)
    if not re.fullmatch(NAME_PATTERN, name):
        raise Refusal(
            f"Invalid '{param}': string does not match pattern. Expected a string that matches the pattern "
            f"'{NAME_PATTERN}'.",
            param=param,
            code="invalid_value",
        )


def check_function(function: Json, path: str) -> None:
    check_name(function["name"], f"{path}.name")
    schema = function.get("parameters")
    problem = schema and find_schema_problem(schema, enforced=bool(function.get("strict")))
    if problem:
        message = f"Invalid schema for function '{function['name']}': {problem}"
        raise Refusal(message, param=f"{path}.parameters", code="invalid_function_parameters")
    if function.get("strict"):
        check_patterns(schema, f"{path}.parameters")


def check_output_format(output: Json, path: str) -> None:
    check_name(output["name"], f"{path}.name")
    problem = output.get("strict") and find_schema_problem(output["schema"], enforced=True)
    if problem:
        message = f"Invalid schema for response_format '{output['name']}': {problem}"
        raise Refusal(message, param=f"{path}.schema", code="invalid_json_schema")
    if output.get("strict"):
        check_patterns(output["schema"], f"{path}.schema")


def check_patterns(root: Json | None, param: str) -> None:
    for path, schema in schemas.subschemas(root):
        if looks_around(schema.get("pattern", "")):
            place = ".".join(("$", *path, "pattern"))
            message = f"Invalid JSON schema: regex lookaround is not supported. Found at {place}."
            raise Refusal(message, param=param, code="invalid_json_schema")


def looks_around(pattern: str) -> bool:
    without_escapes = re.sub(r"\\.", "_", pattern)
    without_classes = re.sub(r"\[[^\]]*\]", "_", without_escapes)
    return bool(re.search(r"\(\?<?[=!]", without_classes))


def find_schema_problem(root: Json, *, enforced: bool) -> str | None:
    """What is wrong with a schema. One that is enforced (`strict: true`) has to meet more."""
    if root.get("type") != "object" or root.keys() & NOT_AT_ROOT:
        return "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level."
    if "properties" not in root and "$ref" not in root:  # No report says that a reference is refused there.
        return "In context=(), object schema missing properties."
    for path, schema in schemas.subschemas(root):
        if "array" in schemas.types_of(schema) and "items" not in schema:
            return f"In context={path}, array schema missing items."
        problem = enforced and find_enforced_schema_problem(schema)
        if problem:
            return f"In context={path}, {problem}"
    return None


def find_enforced_schema_problem(schema: Json) -> str | None:
    for keyword in ("oneOf", "allOf", "not"):
        if keyword in schema:
            return f"'{keyword}' is not permitted."
    if "object" not in schemas.types_of(schema):
        return None
    if schema.get("additionalProperties") is not False:
        return "'additionalProperties' is required to be supplied and to be false."
    for name in schema.get("properties") or ():
        if name not in schema.get("required", ()):
            return (
                "'required' is required to be supplied and to be an array including every key in properties. "
                f"Missing '{name}'."
            )
    return None
