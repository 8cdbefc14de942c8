"""An adapter in three methods, for a Chat Completions server that caches prefixes by itself.

Conversation("plain:my-model", client=httpx2.Client(base_url=...))
"""

from collections.abc import Iterator
from typing import Any

from warmprefix import (
    Adapter,
    ConfigError,
    ConversationError,
    File,
    Message,
    Reply,
    Request,
    Text,
    ToolCall,
    Usage,
    hookimpl,
)

Json = dict[str, Any]


class PlainAdapter(Adapter):
    name = "plain"

    def encode(self, request: Request) -> Json:
        messages = [{"role": "system", "content": request.system}]
        messages += (item for message in request.messages for item in wire_messages(message))
        body = {"model": request.model, "messages": messages, **request.options}
        if request.tools:
            body["tools"] = [{"type": "function", "function": t.model_dump(exclude_none=True)} for t in request.tools]
        return body

    def call(self, body: Json) -> Any:
        if self.client is None:
            raise ConfigError("The plain adapter needs a server. Pass client=httpx2.Client(base_url=...).")
        return self.client.post("/chat/completions", json=body).raise_for_status().json()

    def decode(self, raw: Any) -> Reply:
        choice, usage = raw["choices"][0], raw.get("usage") or {}
        parts: list[Text | ToolCall] = [Text(text=text)] if (text := choice["message"].get("content")) else []
        for call in choice["message"].get("tool_calls") or []:
            parts.append(ToolCall.parse(call["id"], call["function"]["name"], call["function"]["arguments"]))
        counts = {  # None where the server gives no figure: unknown is not zero.
            "input_tokens": usage.get("prompt_tokens"),
            "output_tokens": usage.get("completion_tokens"),
            "cached_input_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        }
        return Reply(
            message=Message(role="assistant", parts=tuple(parts)),
            usage=Usage.model_validate(counts),
            stop_reason=choice["finish_reason"],
            raw=raw,
        )


def wire_messages(message: Message) -> Iterator[Json]:
    attached = [part for result in message.tool_results for part in result.content]
    if any(isinstance(part, File) for part in [*message.parts, *attached]):
        raise ConversationError("The plain adapter sends text only. Leave the file out.")
    for result in message.tool_results:
        yield {"role": "tool", "tool_call_id": result.wire_id, "content": result.text}
    # Not message.text, which leaves the notes out.
    text = "\n\n".join(part.text for part in message.parts if isinstance(part, Text))
    calls = [
        {"id": call.wire_id, "type": "function", "function": {"name": call.name, "arguments": call.arguments_json}}
        for call in message.tool_calls
    ]
    if text or calls:
        yield {"role": message.role, "content": text} | ({"tool_calls": calls} if calls else {})


@hookimpl
def register_adapters() -> list[type[Adapter]]:
    return [PlainAdapter]
