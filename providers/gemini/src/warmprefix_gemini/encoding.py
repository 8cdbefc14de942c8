"""Neutral messages, tools and options in the wire spelling of generateContent."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from warmprefix import ConfigError, File, Message, Opaque, Text, Tool, ToolCall, ToolResult

Json = dict[str, Any]

OWN_ID = "warmprefix_call"
"""Stands in where the model gave a call no id. It never goes on the wire."""
_NO_SIGNATURE = "skip_thought_signature_validator"
_TOP_LEVEL = {
    "cacheControl",
    "continuationToken",
    "labels",
    "modelArmorConfig",
    "safetySettings",
    "serviceTier",
    "store",
    "toolConfig",
    "tools",
}
_CLIENT_SIDE = {"automaticFunctionCalling", "automaticContinuation", "shouldReturnHttpResponse"}


def encode_tool(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}


def encode_message(message: Message, needs_signatures: bool) -> Json:
    parts = [_part(part) for part in message.parts if not isinstance(part, Text) or part.text or part.native]
    parts += (_part(item) for result in message.tool_results for item in result.content if isinstance(item, File))
    first_call = next((part for part in parts if "functionCall" in part), None)
    if first_call is not None and needs_signatures:
        first_call.setdefault("thoughtSignature", _NO_SIGNATURE)  # Another model's call has none.
    return {
        "role": "user" if message.role == "user" else "model",
        "parts": parts or [{"text": "(no content)"}],
    }


def _part(part: Text | File | ToolCall | ToolResult | Opaque) -> Json:
    match part:
        case Text():
            return {"text": part.text} | (part.native or {})
        case File(url=None):
            return {"inlineData": {"mimeType": part.media_type, "data": part.base64}}
        case File():
            return {"fileData": {"mimeType": part.media_type, "fileUri": part.url}}
        case ToolCall():
            call = _id(part.wire_id) | {"name": part.name, "args": part.arguments}
            return {"functionCall": call} | (part.native or {})
        case ToolResult():
            response = {"error" if part.error else "output": part.text}
            return {"functionResponse": _id(part.wire_id) | {"name": part.name, "response": response}}
        case Opaque():
            return part.data


def _id(call_id: str) -> Json:
    return {} if call_id.startswith(OWN_ID) else {"id": call_id}


def encode_options(options: Json) -> Json:
    """Fields of the SDK's GenerateContentConfig, as fields of the body."""
    if not options:
        return {"generationConfig": {}}
    from google.genai import types

    schema = options.get("response_schema")
    if schema is not None and not isinstance(schema, dict | types.Schema):
        options = options | {
            "response_schema": None,
            "response_json_schema": TypeAdapter(schema).json_schema(),
        }
    elif isinstance(schema, dict):
        options = options | {"response_schema": types.Schema.model_validate(schema)}
    try:
        config = types.GenerateContentConfig.model_validate(options)
    except ValidationError as error:
        names = ", ".join(dict.fromkeys(str(item["loc"][0]) for item in error.errors()))
        raise ConfigError(f"Mend the options {names}: Gemini takes the fields of GenerateContentConfig.") from None
    fields = config.model_dump(mode="json", by_alias=True, exclude_none=True)
    generation = {key: value for key, value in fields.items() if key not in _TOP_LEVEL | _CLIENT_SIDE}
    return {key: value for key, value in fields.items() if key in _TOP_LEVEL} | {"generationConfig": generation}
