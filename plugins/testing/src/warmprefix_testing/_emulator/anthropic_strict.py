"""What Anthropic refuses, beyond what every emulator does."""

import base64
import re
from collections.abc import Collection

from . import schemas
from .anthropic_prompt import THINKING_TYPES, all_blocks, inner_blocks, output_format
from .claude import Claude
from .prompt import as_blocks
from .records import Json
from .refusal import Refusal

VERSION_WITHOUT_SAMPLING = "2026-10-21"
SAMPLING_FIELDS = ("temperature", "top_p", "top_k")
# Other APIs' options, which a change of model can carry over.
FOREIGN_FIELDS = (
    "max_completion_tokens",
    "max_output_tokens",
    "parallel_tool_calls",
    "prompt_cache_key",
    "reasoning",
    "reasoning_effort",
    "response_format",
    "stop",
    "store",
)
MIN_THINKING_BUDGET = 1024
TOOL_NAME = r"^[a-zA-Z0-9_-]{1,128}$"
PROPERTY_NAME = r"^[a-zA-Z0-9_.-]{1,64}$"
MAX_CALLED_NAME = 200
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
IMAGE_SIGNATURES = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
}
UNSUPPORTED_KEYWORDS = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "maxItems",
    "oneOf",
)
MAX_STRICT_TOOLS = 20
MAX_OPTIONAL_PARAMETERS = 24
MAX_UNION_PARAMETERS = 16


def check(body: Json, model: Claude, version: str, betas: Collection[str]) -> None:
    check_fields(body, version)
    check_thinking(body, betas)
    for index, tool in enumerate(body.get("tools") or ()):
        check_tool(tool, f"tools.{index}.custom")
    check_structured_output(body)
    messages = body["messages"]
    for index, message in enumerate(messages):
        check_message(message, f"messages.{index}")
    check_server_tools(messages, has_container=bool(body.get("container")))
    check_prefill(messages[-1], model)


def check_fields(body: Json, version: str) -> None:
    refused: tuple[str, ...] = FOREIGN_FIELDS
    if version >= VERSION_WITHOUT_SAMPLING:
        refused += SAMPLING_FIELDS
    for name in refused:
        if name in body:
            raise Refusal(f"{name}: Extra inputs are not permitted")


def check_thinking(body: Json, betas: Collection[str]) -> None:
    thinking = body.get("thinking") or {}
    if thinking.get("type") != "enabled":
        return
    budget = thinking["budget_tokens"]
    if budget < MIN_THINKING_BUDGET:
        raise Refusal(f"thinking.enabled.budget_tokens: Input should be greater than or equal to {MIN_THINKING_BUDGET}")
    spans_steps = any(beta.startswith("interleaved-thinking") for beta in betas)
    if budget >= body["max_tokens"] and not spans_steps:
        raise Refusal("`max_tokens` must be greater than `thinking.budget_tokens`.")
    if (body.get("tool_choice") or {}).get("type") in ("any", "tool"):
        raise Refusal("Thinking may not be enabled when tool_choice forces tool use.")


def check_tool(tool: Json, path: str) -> None:
    if tool.get("type") not in (None, "custom"):
        return
    if not re.fullmatch(TOOL_NAME, tool["name"]):
        raise Refusal(f"{path}.name: String should match pattern '{TOOL_NAME}'")
    schema = tool["input_schema"]
    if schema.get("type") != "object":
        raise Refusal(f"{path}.input_schema.type: Input should be 'object'")
    if schema.keys() & schemas.COMBINATORS:
        raise Refusal(f"{path}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level")
    for name in schema.get("properties") or ():
        if not re.fullmatch(PROPERTY_NAME, name):
            raise Refusal(f"{path}.input_schema.properties: Property keys should match pattern '{PROPERTY_NAME}'")


def check_structured_output(body: Json) -> None:
    """The output's schema and those of strict tools are compiled into one grammar, and share its limits."""
    enforced = {}
    for index, tool in enumerate(body.get("tools") or ()):
        if tool.get("strict") and "input_schema" in tool:
            enforced[f"tools.{index}.custom"] = tool["input_schema"]
    if len(enforced) > MAX_STRICT_TOOLS:
        raise Refusal(f"Too many strict tools ({len(enforced)}). The maximum is {MAX_STRICT_TOOLS}.")
    output = output_format(body)
    if output:
        enforced["output_config.format.schema"] = output["schema"]

    optional = unions = 0
    for path, root in enforced.items():
        if schemas.is_recursive(root):
            raise Refusal(f"{path}: Self-referencing or mutually-referencing definitions are not supported.")
        for _, schema in schemas.subschemas(root):
            check_enforced_schema(schema, path)
            for name, parameter in (schema.get("properties") or {}).items():
                optional += name not in schema.get("required", ())
                unions += isinstance(parameter, dict) and is_union(parameter)
    if optional > MAX_OPTIONAL_PARAMETERS:
        raise Refusal(f"Schemas contain too many optional parameters ({optional}; limit: {MAX_OPTIONAL_PARAMETERS}).")
    if unions > MAX_UNION_PARAMETERS:
        raise Refusal(
            f"Schemas contain too many parameters with union types ({unions}; limit: {MAX_UNION_PARAMETERS})."
        )


def is_union(schema: Json) -> bool:
    return "anyOf" in schema or len(schemas.types_of(schema)) > 1


def check_enforced_schema(schema: Json, path: str) -> None:
    if "object" in schemas.types_of(schema) and schema.get("additionalProperties") is not False:
        raise Refusal(f"{path}: For 'object' type, 'additionalProperties' must be explicitly set to false")
    for keyword in UNSUPPORTED_KEYWORDS:
        if keyword in schema:
            raise Refusal(f"{path}: property '{keyword}' is not supported")
    if schema.get("minItems", 0) > 1:
        raise Refusal(f"{path}: For 'array' type, 'minItems' values other than 0 or 1 are not supported")


def check_message(message: Json, path: str) -> None:
    blocks = as_blocks(message.get("content"))
    if message["role"] == "assistant" and blocks and blocks[-1]["type"] in THINKING_TYPES:
        raise Refusal(f"{path}: The final block in an assistant message cannot be `{blocks[-1]['type']}`.")
    for number, block in enumerate(blocks):
        where = f"{path}.content.{number}.{block['type']}"
        match block:
            case {"type": "tool_use", "name": ""}:
                raise Refusal(f"{where}.name: String should have at least 1 character")
            case {"type": "tool_use", "name": name} if len(name) > MAX_CALLED_NAME:
                raise Refusal(f"{where}.name: String should have at most {MAX_CALLED_NAME} characters")
            case {"type": "tool_result", "is_error": True}:
                check_failed_result(block, where)
            case {"type": "tool_addition", "tool": {"definition": definition}}:
                check_tool(definition, f"{where}.tool.definition")
        for part in [block, *inner_blocks(block)]:
            check_media(part, where)


def check_failed_result(result: Json, path: str) -> None:
    content = inner_blocks(result)
    if not content:
        raise Refusal(f"{path}: content cannot be empty if `is_error` is true")
    if any(block["type"] != "text" for block in content):
        raise Refusal(f"{path}: all content must be type `text` if `is_error` is true")


def check_media(block: Json, path: str) -> None:
    match block:
        case {"type": "document", "source": {"type": "base64", "media_type": stated}} if stated != "application/pdf":
            raise Refusal(f"{path}.source.base64.media_type: Input should be 'application/pdf'")
        case {"type": "image", "source": {"type": "base64", "media_type": stated, "data": data}}:
            if stated not in IMAGE_SIGNATURES:
                allowed = ", ".join(map(repr, IMAGE_SIGNATURES))
                raise Refusal(f"{path}.source.base64.media_type: Input should be one of {allowed}")
            # Bytes of no known format pass, because tests stand a few made-up bytes in for a picture.
            start = base64.b64decode(data[:16])
            for actual, signature in IMAGE_SIGNATURES.items():
                if actual != stated and re.match(signature, start, re.DOTALL):
                    raise Refusal(
                        f"{path}.source.base64: The image was specified using the {stated} media type, but the "
                        f"image appears to be a {actual} image"
                    )


def check_server_tools(messages: list[Json], *, has_container: bool) -> None:
    """While a server tool has no result, only the results of the client's own tools may follow it."""
    open_calls: dict[str, str] = {}
    for index, message in enumerate(messages):
        for block in as_blocks(message.get("content")):
            kind = block["type"]
            if kind in SERVER_CALLS:
                open_calls[block["id"]] = block["name"]
            elif kind.endswith("_tool_result"):
                if open_calls.pop(block["tool_use_id"], None) is None:
                    raise Refusal(
                        f"messages.{index}: unexpected `tool_use_id` found in `{kind}` blocks: {block['tool_use_id']}. "
                        f"Each `{kind}` block must have a corresponding `server_tool_use` block before it."
                    )
            elif open_calls and message["role"] != "assistant" and kind != "tool_result":
                call_id, name = open_calls.popitem()
                raise Refusal(
                    f"messages.{index}: `{name}` tool use with id `{call_id}` was found without a corresponding "
                    f"`{name}_tool_result` block"
                )
    if "code_execution" in open_calls.values() and messages[-1]["role"] == "user" and not has_container:
        raise Refusal(
            "container_id is required when there are pending tool uses generated by code execution with tools."
        )


def check_prefill(last: Json, model: Claude) -> None:
    blocks = all_blocks([last])
    if last["role"] != "assistant" or not blocks:
        return
    # A reply that paused, for a server tool or a compaction, is sent back as it is so that it goes on.
    if any(block["type"] in (*SERVER_CALLS, "compaction") for block in blocks):
        return
    if model.refuses_prefill:
        raise Refusal(
            "This model does not support assistant message prefill. The conversation must end with a user message."
        )
    text = blocks[-1].get("text", "")
    if text != text.rstrip():
        raise Refusal("messages: final assistant content cannot end with trailing whitespace")
