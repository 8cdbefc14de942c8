"""What Anthropic refuses, beyond what every emulator does."""

import re
from collections.abc import Collection

from . import anthropic_schemas, images
from .anthropic_effort import effort_of, is_effort_message
from .anthropic_prompt import THINKING_TYPES, all_blocks, defines_tool, inner_blocks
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
MAX_CALLED_NAME = 200
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


def check(body: Json, model: Claude, version: str, betas: Collection[str], *, on_cloud: bool = False) -> None:
    """`on_cloud` is true on Bedrock and Vertex."""
    check_fields(body, version)
    check_thinking(body, betas)
    check_tool_choice(body, model)
    messages = body["messages"]
    for holder in (body, *messages):
        check_effort(effort_of(holder), model)
    for index, tool in enumerate(body.get("tools") or ()):
        check_tool(tool, f"tools.{index}.custom")
    check_some_tool_is_loaded(body)
    anthropic_schemas.check_structured_output(body, model, on_cloud=on_cloud)
    for index, message in enumerate(messages):
        check_message(message, model, f"messages.{index}", on_cloud=on_cloud)
    check_server_tools(messages, has_container=bool(body.get("container")))
    turns = [message for message in messages if not is_effort_message(message)]
    check_prefill(turns[-1], model)


def check_fields(body: Json, version: str) -> None:
    refused: tuple[str, ...] = FOREIGN_FIELDS
    if version >= VERSION_WITHOUT_SAMPLING:
        refused += SAMPLING_FIELDS
    for name in refused:
        if name in body:
            raise Refusal(f"{name}: Extra inputs are not permitted")
    for name in ("temperature", "top_p"):
        if not 0 <= (body.get(name) or 0) <= 1:
            raise Refusal(f"{name}: range: 0..1")


def check_effort(effort: str | None, model: Claude) -> None:
    if effort is None or effort in model.efforts:
        return
    if not model.efforts:
        raise Refusal("This model does not support the effort parameter.")
    levels = ", ".join(sorted(model.efforts))
    raise Refusal(f"This model does not support effort level '{effort}'. Supported levels: {levels}.")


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


def check_tool_choice(body: Json, model: Claude) -> None:
    if (body.get("tool_choice") or {}).get("type") not in ("any", "tool"):
        return
    if (body.get("thinking") or {}).get("type") == "enabled":
        raise Refusal("Thinking may not be enabled when tool_choice forces tool use.")
    check_forced_tools(model)


def check_forced_tools(model: Claude) -> None:
    if model.refuses_forced_tools:
        raise Refusal('tool_choice: type "tool" and "any" are not supported for this model.')


def check_tool(tool: Json, path: str) -> None:
    if tool.get("type") not in (None, "custom"):
        return
    if not re.fullmatch(TOOL_NAME, tool["name"]):
        raise Refusal(f"{path}.name: String should match pattern '{TOOL_NAME}'")
    anthropic_schemas.check_input_schema(tool["input_schema"], f"{path}.input_schema")


def check_some_tool_is_loaded(body: Json) -> None:
    tools = body.get("tools") or []
    all_deferred = bool(tools) and all(tool.get("defer_loading") for tool in tools)
    if all_deferred and not any(map(defines_tool, all_blocks(body["messages"]))):
        raise Refusal("At least one tool must have defer_loading=false. All tools cannot be deferred.")


def check_message(message: Json, model: Claude, path: str, *, on_cloud: bool) -> None:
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
                if definition.get("strict"):
                    anthropic_schemas.check_enforced_schema(definition["input_schema"], model, where)
        for part in [block, *inner_blocks(block)]:
            check_media(part, model, where, on_cloud=on_cloud)


def check_failed_result(result: Json, path: str) -> None:
    content = inner_blocks(result)
    if not content:
        raise Refusal(f"{path}: content cannot be empty if `is_error` is true")
    if any(block["type"] != "text" for block in content):
        raise Refusal(f"{path}: all content must be type `text` if `is_error` is true")


def check_media(block: Json, model: Claude, path: str, *, on_cloud: bool) -> None:
    match block:
        case {"type": "image" | "document", "source": {"type": "url"}} if on_cloud:
            raise Refusal(f"{path}.source.base64.data: URL sources are not supported")
        case {"type": "document", "source": {"type": "base64", "media_type": stated}} if stated != "application/pdf":
            raise Refusal(f"{path}.source.base64.media_type: Input should be 'application/pdf'")
        case {"type": "image", "source": {"type": "base64", "media_type": stated, "data": data}}:
            check_image(stated, data, model, path)


def check_image(stated: str, data: str, model: Claude, path: str) -> None:
    if stated not in images.SIGNATURES:
        allowed = ", ".join(map(repr, images.SIGNATURES))
        raise Refusal(f"{path}.source.base64.media_type: Input should be one of {allowed}")
    if images.is_text(data):
        raise Refusal("Could not process image")
    actual = images.true_type(data)
    if model.checks_image_types and actual not in (None, stated):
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
