"""Chat Completions, on OpenAI or any compatible server."""

from collections.abc import Iterator
from typing import Any

from warmprefix import (
    Config,
    ConversationError,
    File,
    Message,
    Opaque,
    PromptCacheHint,
    Reply,
    Request,
    Text,
    Tool,
    ToolCall,
)
from warmprefix.toolkit import Body, Memo

from .base import TRANSPORT, Json, OpenAIAdapter, as_json, file_url, present, read_usage, replayed_arguments
from .chat_stream import Collector

_REASONING_FIELDS = (
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "thinking_blocks",
    "extra_content",
)
_FILLER = {"role": "assistant", "content": "(The tool results have arrived.)"}
_STOP_REASONS = {"content_filter": "refusal", "function_call": "tool_calls"}


class ChatCompletionsAdapter(OpenAIAdapter):
    """Subclass it, with another `name`, for a server that needs its own spelling."""

    name = "openai-chat"
    request_takes_long_ttl = False

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self._system = Memo[str, Json](lambda _, text: {"role": "system", "content": self._content([Text(text=text)])})

    @property
    def notes_in_results(self) -> bool:
        # OpenAI's own models replay no reasoning on this API, so they have none to lose.
        return not self._rules.first_party or self.refused("user_after_tool")

    def _encode_tool(self, tool: Tool) -> Json:
        fields = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        return {"type": "function", "function": present(fields | {"strict": tool.strict})}

    def encode_message(self, message: Message) -> list[Json]:
        if message.role == "assistant":
            # DeepSeek refuses a tool call without this field, and another model's call has none.
            blank = {"reasoning_content": ""} if message.tool_calls and "deepseek" in self.model.lower() else {}
            return [blank | _assistant(message, self._rules.first_party)]
        items: list[Json] = []
        files: list[Text | File] = []
        for result in message.tool_results:
            texts = [part for part in result.content if isinstance(part, Text)]
            items.append({"role": "tool", "tool_call_id": result.wire_id, "content": self._content(texts)})
            files += (part for part in result.content if isinstance(part, File))  # Tool messages take none.
        if parts := files + [part for part in message.parts if isinstance(part, Text | File)]:
            items.append({"role": "user", "content": self._content(parts)})
        return items

    def _content(self, parts: list[Text] | list[Text | File]) -> str | list[Json]:
        """Every server takes a string. Only a list takes a marker, so it is used wherever one may go."""
        texts = [part.text for part in parts if isinstance(part, Text)]
        if len(texts) == len(parts) and not (parts and (self._rules.breakpoints or self._rules.cache_control)):
            return "\n\n".join(texts)
        return [_content_part(part) for part in parts]

    def _marker(self, hint: PromptCacheHint) -> Json | None:
        if hint.enabled and self._rules.cache_control and not self.refused("cache_control"):
            return {"cache_control": {"type": "ephemeral"} | ({"ttl": "1h"} if self.lifetime(hint) > 300 else {})}
        return super()._marker(hint)

    @property
    def _marker_budget(self) -> int:
        allowed = (self.config.prompt_cache.model_extra or {}).get("anthropic_max_markers", 4)
        return int(allowed) if self._rules.cache_control else super()._marker_budget

    def encode(self, request: Request) -> Json:
        fields, transport = self.split_options(request, TRANSPORT, ("model", "messages", "stream"))
        body = Body({"model": request.model, **fields}, transport)
        if tools := [*self._tools(request.tools), *fields.get("tools", ())]:
            body["tools"] = tools
        if (allowed := self._allowed_tools(body, request)) is not None:
            names = [{"type": "function", "function": {"name": name}} for name in allowed]
            choice = {"mode": body.get("tool_choice", "auto"), "tools": names}
            body["tool_choice"] = {"type": "allowed_tools", "allowed_tools": choice} if allowed else "none"
        blocks = [text for text in request.system_blocks if text]
        # Some chat templates allow one system message only.
        joined = len(blocks) > 1 and not (self._rules.first_party or self._rules.cache_control)
        system = self._system([request.system] if joined else blocks)
        body["messages"] = self._marked(system, self.encode_messages(request.messages), request)
        if self._rules.strict_roles or self.refused("user_after_tool"):
            body["messages"] = list(_without_user_after_tool(body["messages"]))
        if request.prewarm:
            body.pop("max_tokens", None)
            body.pop("max_completion_tokens", None)
            body["max_completion_tokens" if self._rules.first_party else "max_tokens"] = 16
        self._add_cache_fields(body, request)
        return body

    def post(self, client: Any, body: Json, stream: bool) -> Any:
        arguments = getattr(body, "transport", {})
        if stream:
            arguments = arguments | {"stream": True}
            body = body | {"stream_options": {"include_usage": True, **body.get("stream_options", {})}}
        # As extra_body the history skips the SDK's typed walk, which costs ten times the rest of the call.
        return client.chat.completions.create(model=body["model"], messages=(), extra_body=body, **arguments)

    def collector(self) -> Collector:
        return Collector()

    def decode(self, raw: Any) -> Reply:
        data = as_json(raw)
        if not data.get("choices"):
            problem = data.get("error") or "it has no choices"
            raise ConversationError(f"The server's reply is unusable: {problem}. Nothing was kept: send again.")
        choice = data["choices"][0]
        message = present(choice.get("message") or {})
        parts: list[Text | ToolCall | Opaque] = []
        if reasoning := {name: message[name] for name in _REASONING_FIELDS if name in message}:
            if reasoning.get("reasoning_details"):
                reasoning.pop("reasoning", None)  # The details hold the same text, signed.
            parts.append(Opaque(data=reasoning, bound=self._rules.cache_control))
        content = message.get("content") or message.get("refusal")
        if isinstance(content, list):
            text = "".join(part.get("text") or "" for part in content if part.get("type") == "text")
            parts.append(Text(text=text, native={"content": content}))
        elif content:
            parts.append(Text(text=content))
        parts += map(_call, message.get("tool_calls") or ())
        finish = choice.get("finish_reason") or "stop"
        if finish == "stop":
            finish = "tool_calls" if message.get("tool_calls") else "refusal" if message.get("refusal") else finish
        return Reply(
            message=Message(role="assistant", parts=tuple(parts)),
            usage=read_usage(data),
            stop_reason=_STOP_REASONS.get(finish, finish),
            id=data.get("id"),
            raw=raw,
        )


def _without_user_after_tool(items: list[Json]) -> Iterator[Json]:
    for before, item in zip([{}, *items], items, strict=False):
        if item["role"] == "user" and before.get("role") == "tool":
            yield _FILLER
        yield item


def _content_part(part: Text | File) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if part.is_image:
        return {"type": "image_url", "image_url": {"url": file_url(part)}}
    return {"type": "file", "file": {"filename": part.name or "file", "file_data": file_url(part)}}


def _assistant(message: Message, first_party: bool) -> Json:
    item: Json = {"role": "assistant", "content": message.text}
    for part in message.parts:
        item |= part.data if isinstance(part, Opaque) else (part.native or {}) if isinstance(part, Text) else {}
    if calls := message.tool_calls:
        item["tool_calls"] = [
            {
                "id": call.wire_id,
                "type": "function",
                "function": {"name": call.name, "arguments": replayed_arguments(call, first_party)},
            }
            | (call.native or {})
            for call in calls
        ]
        item["content"] = item["content"] or None
    return item


def _call(call: Json) -> ToolCall:
    function = call.get("function") or {}
    extras = present({key: value for key, value in call.items() if key not in ("id", "type", "function", "index")})
    return ToolCall.parse(call.get("id") or "", function.get("name") or "", function.get("arguments"), extras or None)
