"""What other servers refuse on Chat Completions, beyond what every emulator does."""

import json
import re

from . import anthropic_schemas, anthropic_strict, servers
from .claude import Claude
from .gemini_common import GeminiHandler, gemini_version, missing_signature
from .openai_strict import check_name, require_not_empty
from .prompt import as_blocks
from .records import Json
from .refusal import Refusal
from .servers import Server

MAX_NAME_LENGTH = 128
MISTRAL_ID_LENGTH = 9
MAX_TEMPERATURE = 2
NUMBER_FIELDS = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "max_tokens")


def check(body: Json, server: Server) -> None:
    check_fields(body, server)
    check_numbers(body, server)
    messages = body["messages"]
    for index, message in enumerate(messages):
        check_message(message, index, server)
        for number, call in enumerate(message.get("tool_calls") or ()):
            check_call(call, f"messages[{index}].tool_calls[{number}]", server)
    functions = [tool["function"] for tool in body.get("tools") or () if "function" in tool]
    if server is servers.DEEPSEEK:
        check_deepseek(body, functions)
    elif server is servers.KIMI:
        check_kimi(body)
    elif server is servers.MISTRAL:
        check_mistral(body)
    elif signs_calls(body, server):
        check_calls_are_signed(messages)
    elif "claude" in body["model"]:
        check_claude(body, functions)


def wants_reasoning_back(body: Json, server: Server) -> bool:
    """Whether this is a thinking model that refuses a past tool call without its `reasoning_content`."""
    if (body.get("thinking") or {}).get("type") == "disabled":
        return False
    if server is servers.KIMI:
        return bool(re.search(r"thinking|k2\.[5-9]|k[3-9]", body["model"]))
    return server is servers.DEEPSEEK and body["model"] != "deepseek-chat" and bool(body.get("tools"))


def signs_calls(body: Json, server: Server) -> bool:
    """Whether this is a Gemini that puts a thought signature on the first call of each reply, and wants it back."""
    return server is servers.GEMINI and gemini_version(body["model"]) >= (3, 0)


def check_fields(body: Json, server: Server) -> None:
    for name in server.unknown_fields:
        if name not in body:
            continue
        if server is servers.MISTRAL:
            raise extra_forbidden(name)
        raise Refusal(server.unknown_field_message.format(name))


def check_numbers(body: Json, server: Server) -> None:
    for name in NUMBER_FIELDS:
        if isinstance(body.get(name), str):
            check_number_in_string(name, body[name], server)
    temperature = float(body.get("temperature") or 0)
    takes_any = server in (servers.LLAMA_CPP, servers.UNKNOWN)
    if not takes_any and not 0 <= temperature <= MAX_TEMPERATURE:
        raise Refusal(f"Validation: Temperature must be between 0 and {MAX_TEMPERATURE}, got {temperature:g}")


def check_number_in_string(name: str, text: str, server: Server) -> None:
    if server is servers.LLAMA_CPP:
        raise Refusal(f"Field '{name}': [json.exception.type_error.302] type must be number, but is string")
    if not re.fullmatch(r"-?\d*\.?\d+", text):  # Some servers convert the rest.
        raise Refusal(f"{name}: Input should be a valid number")


def extra_forbidden(*location: str | int) -> Refusal:
    """Mistral's error for a field that it does not know."""
    detail = {"type": "extra_forbidden", "loc": ["body", *location], "msg": "Extra inputs are not permitted"}
    body = {"object": "error", "message": {"detail": [detail]}, "type": "invalid_request_error"}
    return Refusal("Extra inputs are not permitted", 422, body=body)


def check_message(message: Json, index: int, server: Server) -> None:
    role = message["role"]
    if role == "developer" and server.refuses_developer_role:
        raise Refusal(f"messages[{index}].role: developer is not one of system, user, assistant, tool")
    if role == "system" and index > 0 and server.refuses_late_system:
        raise Refusal("System message must be at the beginning.")
    is_empty = not message.get("content") and not message.get("tool_calls")
    if role == "assistant" and is_empty and server.refuses_empty_assistant:
        raise Refusal("Assistant message must have either content or tool_calls, but not none.")


def check_call(call: Json, path: str, server: Server) -> None:
    if server.nine_character_ids and not re.fullmatch(f"[a-zA-Z0-9]{{{MISTRAL_ID_LENGTH}}}", call["id"]):
        raise Refusal(f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of {MISTRAL_ID_LENGTH}.")
    function = call.get("function")
    if function is None:
        return
    require_not_empty(function["name"], f"{path}.function.name")
    if server.refuses_malformed_arguments and not is_json_object(function["arguments"]):
        raise Refusal(f'{path}: the "function.arguments" parameter must be in JSON format.')


def is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def check_deepseek_parts(body: Json) -> None:
    kinds = ["text"]
    if re.search(r"vision|v4\.[1-9]", body["model"]):
        kinds.append("image_url")
    for index, message in enumerate(body["messages"]):
        for part in as_blocks(message.get("content")):
            if part["type"] not in kinds:
                raise Refusal(
                    f"Failed to deserialize the JSON body into the target type: messages[{index}]: unknown variant "
                    f"`{part['type']}`, expected `{'` or `'.join(kinds)}`"
                )


def check_deepseek(body: Json, functions: list[Json]) -> None:
    check_deepseek_parts(body)
    for index, function in enumerate(functions):
        check_name(function["name"], f"tools[{index}].function.name", MAX_NAME_LENGTH)
    if (body.get("response_format") or {}).get("type") == "json_schema":
        raise Refusal("This response_format type is unavailable now")
    if not wants_reasoning_back(body, servers.DEEPSEEK):
        return
    for message in body["messages"]:
        if message.get("tool_calls") and message.get("reasoning_content") is None:
            raise Refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")


def check_kimi(body: Json) -> None:
    if not wants_reasoning_back(body, servers.KIMI):
        return
    takes_empty = not re.search(r"k2\.[56]", body["model"])
    for index, message in enumerate(body["messages"]):
        reasoning = message.get("reasoning_content")
        is_missing = reasoning is None or (reasoning == "" and not takes_empty)
        if message.get("tool_calls") and is_missing:
            raise Refusal(
                f"thinking is enabled but reasoning_content is missing in assistant tool call message at index {index}"
            )


def check_calls_are_signed(messages: list[Json]) -> None:
    """The first call of each step since the user last spoke needs a signature."""
    for position, message in reversed(list(enumerate(messages, 1))):
        if message["role"] == "user":
            return
        if not message.get("tool_calls"):
            continue
        first = message["tool_calls"][0]
        extras = first.get("extra_content") or {}
        if not extras.get("google", {}).get("thought_signature"):
            refusal = missing_signature(first["function"]["name"], position)
            refusal.body = [GeminiHandler.error(refusal)]  # This endpoint wraps its errors in an array.
            raise refusal


def check_mistral(body: Json) -> None:
    if body.get("logprobs"):
        raise Refusal("Logprobs are not enabled for this model")
    messages = body["messages"]
    for index, message in enumerate(messages):
        if "reasoning_content" in message:
            raise extra_forbidden("messages", index, message["role"], "reasoning_content")
    last = messages[-1]
    if last["role"] == "assistant" and not last.get("prefix"):
        raise Refusal("Expected last role User or Tool (or Assistant with prefix True) for serving but got assistant")


def check_claude(body: Json, functions: list[Json]) -> None:
    """A gateway hands names, schemas, a forced choice and the order of roles to Claude as they are."""
    model = Claude(body["model"])
    for index, function in enumerate(functions):
        check_name(function["name"], f"tools[{index}].function.name", MAX_NAME_LENGTH)
        anthropic_schemas.check_draft(function.get("parameters"), f"tools.{index}.custom.input_schema")
    choice = body.get("tool_choice")
    if choice == "required" or (isinstance(choice, dict) and choice.get("type") == "function"):
        anthropic_strict.check_forced_tools(model)
    anthropic_strict.check_prefill(body["messages"][-1], model)
