"""Neutral messages and tools in the wire spelling of generateContent."""

from warmprefix import File, Message, Opaque, Request, Text, Tool, ToolCall, ToolResult

from ._mending import Part, mend_calling_config
from ._schemas import wire_schema
from ._wire import OWN_CALL_ID, Json

NO_CONTENT = {"text": "(no content)"}
"""A turn may not be empty."""
_STAND_IN_SIGNATURE = "skip_thought_signature_validator"
_OUTPUT_FIELDS = ("responseMimeType", "responseSchema", "responseJsonSchema")


def encode_tool(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}


def encode_turn(message: Message, *, sign_calls: bool, files_beside_results: bool) -> Json:
    """One item of `contents`. The files of a tool result go inside its response, or else at the turn's end."""
    parts = []
    trailing_files = []
    for part in message.parts:
        if isinstance(part, Text) and not part.text and not part.native:
            continue
        encoded = _encode_part(part)
        parts.append(encoded)
        if isinstance(part, ToolResult):
            files = [_encode_part(item) for item in part.content if isinstance(item, File)]
            if files_beside_results:
                trailing_files += files
            elif files:
                encoded["functionResponse"]["parts"] = files

    if message.role == "user":
        return {"role": "user", "parts": parts + trailing_files or [NO_CONTENT]}
    first_call = next((part for part in parts if "functionCall" in part), None)
    if first_call is not None and sign_calls:
        first_call.setdefault("thoughtSignature", _STAND_IN_SIGNATURE)  # Another model's call has none.
    return {"role": "model", "parts": parts or [NO_CONTENT]}


def _encode_part(part: Part) -> Json:
    match part:
        case Text():
            return {"text": part.text} | (part.native or {})
        case File(url=None):
            return {"inlineData": {"mimeType": part.media_type, "data": part.base64}}
        case File(media_type=""):
            return {"fileData": {"fileUri": part.url}}
        case File():
            return {"fileData": {"mimeType": part.media_type, "fileUri": part.url}}
        case ToolCall():
            call = _id_field(part.wire_id) | {"name": part.name, "args": part.arguments}
            return {"functionCall": call} | (part.native or {})
        case ToolResult():
            response = {"error" if part.error else "output": part.text}
            return {"functionResponse": _id_field(part.wire_id) | {"name": part.name, "response": response}}
        case Opaque():
            return part.data


def _id_field(call_id: str) -> Json:
    return {} if call_id.startswith(OWN_CALL_ID) else {"id": call_id}


def calling_config(fields: Json) -> Json:
    config: Json = fields.get("toolConfig", {}).get("functionCallingConfig", {})
    return config


def with_reply_settings(options: Json, request: Request) -> Json:
    """The encoded options, overridden by what the request says of its reply: tool calls, format and length."""
    fields = dict(options)

    calling = mend_calling_config(calling_config(options))
    if request.forbid_calls and request.tools:
        calling = {"mode": "NONE"}
    elif request.plain_text and calling.get("mode") == "ANY":
        calling = {"mode": "AUTO"}
    if calling != calling_config(options):
        fields["toolConfig"] = options.get("toolConfig", {}) | {"functionCallingConfig": calling}

    generation = dict(options["generationConfig"])
    if request.plain_text or request.output is not None:
        generation = {name: value for name, value in generation.items() if name not in _OUTPUT_FIELDS}
    # A forced call leaves no text to format, and the API refuses the two together.
    if request.output is not None and calling.get("mode") != "ANY":
        generation |= {"responseMimeType": "application/json", "responseJsonSchema": wire_schema(request.output)}
    if request.prewarm:
        generation["maxOutputTokens"] = 1
    fields["generationConfig"] = generation
    return fields
