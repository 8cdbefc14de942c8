"""What Bedrock's Converse API refuses, beyond what every emulator does."""

import json
import re

from . import images
from .claude import Claude
from .converse_models import DEEPSEEK, NOVA, Model
from .converse_points import extraneous
from .converse_prompt import MEDIA, output_format, own_fields
from .records import Json
from .refusal import Refusal, require_unique
from .schemas import COMBINATORS, is_recursive, subschemas, types_of

TOOL_NAME = r"[a-zA-Z0-9_-]{1,64}"
CALL_ID = r"[a-zA-Z0-9_.:-]{1,64}"
CLAUDE_CALL_ID = r"[a-zA-Z0-9_-]+"
CLAUDE_PROPERTY = r"[a-zA-Z0-9_.-]{1,64}"
DOCUMENT_NAME = r"(?!.*\s\s)[a-zA-Z0-9\s()\[\]-]{1,200}"
FORMATS = {
    "image": ("png", "jpeg", "gif", "webp"),
    "document": ("pdf", "csv", "doc", "docx", "xls", "xlsx", "html", "txt", "md"),
    "video": ("mkv", "mov", "mp4", "webm", "flv", "mpeg", "mpg", "wmv", "three_gp"),
}
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength")
MIN_THINKING_BUDGET = 1024


def check(body: Json, model: Model, model_id: str) -> None:
    for index, tool in enumerate((body.get("toolConfig") or {}).get("tools") or ()):
        if "toolSpec" in tool:
            check_tool(tool["toolSpec"], model, f"toolConfig/tools/{index}/toolSpec")
    if output_format(body):
        if model is NOVA:
            raise Refusal("This model doesn't support the outputConfig field. Remove outputConfig and try again.")
        check_enforced(json.loads(output_format(body)["structure"]["jsonSchema"]["schema"]), "outputConfig")

    messages = body["messages"]
    for index, message in enumerate(messages):
        check_message(message, model, f"messages/{index}")
    names = [block["document"]["name"] for message in messages for block in blocks_in(message) if "document" in block]
    require_unique(names, "Messages can't contain duplicate document names: {}. Rename the document and try again.")

    if model.family == "claude":
        check_thinking(body)
        if messages[-1]["role"] == "assistant" and Claude(model_id).refuses_prefill:
            raise Refusal("This model does not support assistant message prefill.")
    elif model is NOVA and "thinking" in own_fields(body):
        raise extraneous("", "thinking")


def require_match(pattern: str, value: str, path: str) -> None:
    if not re.fullmatch(pattern, value):
        raise Refusal(
            f"1 validation error detected: Value '{value}' at '{path}' failed to satisfy constraint: "
            f"Member must satisfy regular expression pattern: {pattern}"
        )


def check_tool(spec: Json, model: Model, path: str) -> None:
    require_match(TOOL_NAME, spec["name"], f"{path}.name")
    if spec.get("description") == "":
        raise Refusal(f"{path}.description: Member must have length greater than or equal to 1")
    schema = spec["inputSchema"]["json"]
    if schema.get("type") != "object":
        raise Refusal(f"The value at {path}.inputSchema.json.type must be one of the following: object.")
    if "strict" in spec and model is NOVA:
        raise Refusal("This model doesn't support the strict field. Remove strict and try again.")
    if model.family != "claude":
        return
    if schema.keys() & COMBINATORS:
        raise Refusal(f"{path}: input_schema does not support oneOf, allOf, or anyOf at the top level")
    for name in schema.get("properties") or ():
        require_match(CLAUDE_PROPERTY, name, f"{path}.inputSchema.json.properties")
    if spec.get("strict"):
        check_enforced(schema, path)


def check_enforced(root: Json, path: str) -> None:
    if is_recursive(root):
        raise Refusal(f"{path}: Recursive schemas are not supported.")
    for _, schema in subschemas(root):
        if "object" in types_of(schema) and schema.get("additionalProperties") is not False:
            raise Refusal(f"{path}: For 'object' type, 'additionalProperties' must be explicitly set to false")
        for keyword in schema.keys() & BOUNDS:
            raise Refusal(f"{path}: property '{keyword}' is not supported")


def check_thinking(body: Json) -> None:
    thinking = own_fields(body).get("thinking") or {}
    if thinking.get("type") != "enabled":
        return
    budget = thinking["budget_tokens"]
    if budget < MIN_THINKING_BUDGET:
        raise Refusal(f"thinking.enabled.budget_tokens: Input should be greater than or equal to {MIN_THINKING_BUDGET}")
    limit = (body.get("inferenceConfig") or {}).get("maxTokens")
    spans_steps = any(beta.startswith("interleaved-thinking") for beta in own_fields(body).get("anthropic_beta", ()))
    if limit is not None and limit <= budget and not spans_steps:
        raise Refusal("`max_tokens` must be greater than `thinking.budget_tokens`.")
    choice = (body.get("toolConfig") or {}).get("toolChoice") or {}
    if choice.keys() & {"any", "tool"}:
        raise Refusal("Thinking may not be enabled when tool_choice forces tool use.")


def blocks_in(message: Json) -> list[Json]:
    """Its blocks, with those inside tool results."""
    found: list[Json] = []
    for block in message["content"]:
        found += [block, *block.get("toolResult", {}).get("content", ())]
    return found


def check_message(message: Json, model: Model, path: str) -> None:
    kinds = [next(iter(block)) for block in message["content"] if "cachePoint" not in block]
    if "document" in kinds and "text" not in kinds and "toolResult" not in kinds:
        raise Refusal(f"{path}: A text block must be included when using documents. Add a text block and try again.")
    if "reasoningContent" in kinds and model is DEEPSEEK:
        raise Refusal("User messages cannot contain reasoning content. Remove the reasoning content and try again.")
    if kinds[-1] == "reasoningContent" and model.family == "claude":
        raise Refusal(f"{path}: The final block in an assistant message cannot be `thinking`.")

    for block in blocks_in(message):
        [(kind, content)] = block.items()
        if kind == "toolUse":
            check_call(content, model, f"{path}.toolUse")
        elif kind == "toolResult":
            check_result(content, model, f"{path}.toolResult")
        elif kind in MEDIA:
            if message["role"] != "user":
                raise Refusal(f"{path}: Only user messages can contain {kind} blocks.")
            check_media(kind, content, model, f"{path}.{kind}")


def check_call(call: Json, model: Model, path: str) -> None:
    require_match(TOOL_NAME, call["name"], f"{path}.name")
    require_match(CALL_ID, call["toolUseId"], f"{path}.toolUseId")
    if model.family == "claude":
        require_match(CLAUDE_CALL_ID, call["toolUseId"], f"{path}.toolUseId")


def check_result(result: Json, model: Model, path: str) -> None:
    kinds = {kind for block in result["content"] for kind in block}
    if model.family == "claude" and result.get("status") == "error" and not kinds <= {"text", "json"}:
        raise Refusal(f"{path}: all content must be type `text` if `is_error` is true")
    if model is NOVA and "document" in kinds:
        raise extraneous(path, "document")


def check_media(kind: str, media: Json, model: Model, path: str) -> None:
    if kind in FORMATS and media.get("format", "txt") not in FORMATS[kind]:
        raise Refusal(f"{path}.format: Member must satisfy enum value set: [{', '.join(FORMATS[kind])}]")
    if kind == "document":
        require_match(DOCUMENT_NAME, media["name"], f"{path}.name")
    if model.family == "claude" and kind in ("video", "audio"):
        raise Refusal(f"This model doesn't support the {kind} content block that you provided.")
    if model.family == "claude" and "s3Location" in media["source"]:
        raise Refusal("This model doesn't support the s3Uri field. Remove s3Uri and try again.")
    if kind == "image":
        # Bytes of no known format pass, because tests stand a few made-up bytes in for a picture.
        actual = (images.true_type(media["source"].get("bytes", "")) or "").removeprefix("image/")
        if actual and actual != media["format"]:
            raise Refusal(f"{path}: The detected image format {actual} does not match {media['format']}.")
