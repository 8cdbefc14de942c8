"""A conversation's requests to Quill.

Conversation("quill:q1", client=httpx2.Client(base_url=...))
"""

from functools import cached_property

from quill_format import MARKER, Json, QuillFormat

from warmprefix import (
    Adapter,
    ConfigError,
    ConversationError,
    Message,
    PromptCacheHint,
    Reply,
    Request,
    Text,
    ToolCall,
    hookimpl,
)

SPEAKERS = {"user": "person", "assistant": "engine"}
STOP_REASONS = {"done": "stop", "gadget": "tool_calls", "full": "length"}


class QuillAdapter(Adapter):
    name = "quill"

    @cached_property
    def wire_format(self) -> QuillFormat:
        return QuillFormat(self.model, config=self.config)

    def encode(self, request: Request) -> Json:
        gadgets = [{"label": tool.name, "about": tool.description, "takes": tool.parameters} for tool in request.tools]
        body = request.options | {
            "engine": request.model,
            "gadgets": gadgets,
            "preamble": [{"words": text} for text in request.system_parts],
            "turns": [encode_turn(message) for message in request.messages],
        }
        if request.prewarm:
            body["most_said"] = 1
        mark(body, request.prompt_cache)
        return body

    def call(self, body: Json) -> Json:
        if self.client is None:
            raise ConfigError("Quill needs a server. Pass client=httpx2.Client(base_url=...).")
        return self.client.post("/v1/compose", json=body).raise_for_status().json()

    def decode(self, raw: Json) -> Reply:
        parts = [decode_piece(piece) for piece in raw["pieces"]]
        if raw["ended"] == "full" and parts and isinstance(parts[-1], ToolCall):
            parts[-1] = parts[-1].model_copy(update={"error": "The call was cut off."})
        return Reply(
            message=Message(role="assistant", parts=parts),
            usage=self.wire_format.read_usage([raw]).usage,
            stop_reason=STOP_REASONS.get(raw["ended"], raw["ended"]),
            raw=raw,
        )


def mark(body: Json, hint: PromptCacheHint) -> None:
    """There is one turn for each message, so the hint's ends fit."""
    if not hint.enabled or "markers" in hint.refused:
        return
    turns = [body["turns"][end - 1]["pieces"] for end in (hint.previous_end, hint.current_end) if end]
    for pieces in filter(None, [body["preamble"], *turns]):
        pieces[-1][MARKER] = True


def encode_turn(message: Message) -> Json:
    pieces = []
    for part in message.parts:
        if part.type == "text":
            pieces.append({"words": part.text})
        elif part.type == "tool_call":
            pieces.append({"use": part.name, "ticket": part.wire_id, "with": part.arguments_json})
        elif part.type == "tool_result" and all(isinstance(inner, Text) for inner in part.content):
            pieces.append({"ticket": part.wire_id, "gave": part.text, "failed": part.error})
        elif part.type != "opaque":
            raise ConversationError("Quill takes text only. Leave the file out.")
    return {"by": SPEAKERS[message.role], "pieces": pieces}


def decode_piece(piece: Json) -> Text | ToolCall:
    if "use" in piece:
        return ToolCall.parse(piece["ticket"], piece["use"], piece["with"])
    return Text(text=piece["words"])


@hookimpl
def register_adapters() -> list[type[Adapter]]:
    return [QuillAdapter]
