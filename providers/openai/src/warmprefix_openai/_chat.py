"""Chat Completions, on OpenAI or any compatible server."""

from collections.abc import Mapping, Sequence
from typing import Any

from warmprefix import Config, File, Message, Reply, Request, Text, Tool, ToolCall
from warmprefix.toolkit import Abilities, Body, Memo

from ._base import LEAST_OUTPUT_TOKENS, TRANSPORT_OPTIONS, OpenAIAdapter
from ._chat_format import ChatCompletionsFormat
from ._chat_replies import read_completion
from ._chat_stream import ChatCollector
from ._dialects import Dialect
from ._encoding import file_url, output_format, replayed_arguments
from ._json import Json, without, without_nulls
from ._mending import ChatMender, without_user_after_tool
from ._placing import marked_items
from ._usage import naming_only_another_model

_RESERVED_OPTIONS = ("model", "messages", "stream")


class ChatCompletionsAdapter(OpenAIAdapter):
    """The provider `openai-chat`. Subclass it, with another `name`, for a server that needs its own spelling.

    Reads come from `cached_tokens`, `prompt_cache_hit_tokens`, `cache_read_input_tokens`, `num_cached_tokens` or
    `timings.cache_n`. Writes come from `cache_write_tokens` or `cache_creation_input_tokens`.
    """

    name = "openai-chat"
    client_method = "chat.completions.create"
    _format = ChatCompletionsFormat
    _mender = ChatMender

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self._system = Memo[str, Json](lambda _, text: self._system_message([text]))

    def abilities(self, refused: frozenset[str], options: Mapping[str, Any]) -> Abilities:
        """This API can neither append tools or an effort, nor defer tools."""
        return Abilities(self.wire_format.notes_in_results(refused), system_notes=self._takes_system_notes(refused))

    def encode(self, request: Request) -> Json:
        """The body of a request, with the user's options and without I/O."""
        fields, transport = self.split_options(request, TRANSPORT_OPTIONS, _RESERVED_OPTIONS)
        body = Body({"model": request.model, **fields}, transport)
        dialect = self._dialect_for(request)
        encoder = self._encoder(dialect)
        self._add_tools(body, request, encoder)

        system = self._system_messages(request)
        body["messages"] = marked_items(system, encoder.messages(request.messages), request, self._caching)
        if not dialect.user_after_tool:
            body["messages"] = without_user_after_tool(body["messages"])

        if request.plain_text:
            body.pop("response_format", None)
        elif request.output is not None:
            body["response_format"] = {"type": "json_schema", "json_schema": output_format(request.output)}
        if request.prewarm:
            _limit_output(body, dialect, is_claude=self.profile.maker == "anthropic")
        self._caching.add_fields(body, request)
        return body

    def _system_messages(self, request: Request) -> list[Json]:
        blocks = request.system_parts
        if len(blocks) < 2 or not self._dialect.one_system_message:
            return self._system(blocks)
        if self._caching.takes_cache_control:
            return [self._system_message(blocks)]
        return self._system([request.system])

    def _system_message(self, blocks: Sequence[str]) -> Json:
        return {"role": "system", "content": self._content([Text(text=text) for text in blocks])}

    def _encode_tool(self, tool: Tool) -> Json:
        fields = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        return {"type": "function", "function": without_nulls(fields | {"strict": tool.strict})}

    def _choice_among(self, names: list[str], mode: str) -> Json:
        tools = [{"type": "function", "function": {"name": name}} for name in names]
        return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}

    def encode_message(self, message: Message) -> list[Json]:
        """An assistant message; or a tool message for each result, a user message, and any system message."""
        if message.role == "assistant":
            return [_assistant_message(message, self._dialect)]
        items: list[Json] = []
        rest: list[Text | File] = []
        system_notes: list[Text] = []
        for part in message.parts:
            if part.type == "tool_result":
                texts = [piece for piece in part.content if piece.type == "text"]
                items.append({"role": "tool", "tool_call_id": part.wire_id, "content": self._content(texts)})
                rest += [piece for piece in part.content if piece.type == "file"]  # Tool messages take none.
            elif part.type == "text" and part.system:
                system_notes.append(part)
            elif part.type == "text" or part.type == "file":
                rest.append(part)
        if rest:
            items.append({"role": "user", "content": self._content(rest)})
        if system_notes:
            items.append({"role": "system", "content": self._content(system_notes)})
        return items

    def _content(self, parts: Sequence[Text | File]) -> str | list[Json]:
        """Every server takes a string. Only a list takes a marker, so it is used wherever one may go."""
        texts = [part.text for part in parts if part.type == "text"]
        takes_markers = self._caching.takes_breakpoints or self._caching.takes_cache_control
        if parts and (takes_markers or len(texts) < len(parts)):
            return [_content_part(part) for part in parts]
        return "\n\n".join(texts)

    def post(self, client: Any, body: Json, stream: bool) -> Any:
        """Call `chat.completions.create`. A stream asks for its usage."""
        arguments = getattr(body, "transport", {})
        if stream:
            arguments = arguments | {"stream": True}
            body = body | {"stream_options": {"include_usage": True, **body.get("stream_options", {})}}
        elif "stream_options" in body:
            body = without(body, "stream_options")  # Refused on a summary or a ping of a conversation that streams.
        # As extra_body the history skips the SDK's typed walk, which costs ten times the rest of the call.
        return client.chat.completions.create(model=body["model"], messages=(), extra_body=body, **arguments)

    def collector(self) -> ChatCollector:
        """A fresh collector for one stream."""
        return ChatCollector()

    def decode(self, raw: Any) -> Reply:
        """The first choice of a completion. Raises `ReplyError` if it is a failure."""
        reply = read_completion(raw, self.profile.binds_thinking)
        return naming_only_another_model(reply, self.model, self.profile.name)


def _limit_output(body: Json, dialect: Dialect, *, is_claude: bool) -> None:
    """Have a prewarm generate as little as the server allows."""
    field = "max_completion_tokens" if "max_completion_tokens" in body else dialect.output_limit
    # A prediction is refused beside a limit, and further choices would only be billed.
    for name in ("max_tokens", "max_completion_tokens", "prediction", "n"):
        body.pop(name, None)
    # Claude's limit must be above its thinking budget, which cannot go, since it is part of the prefix.
    budget = _option(body, "thinking", "budget_tokens") or _option(body, "reasoning", "max_tokens")
    body[field] = budget + 1 if budget and is_claude else LEAST_OUTPUT_TOKENS


def _option(body: Json, group: str, name: str) -> Any:
    return body[group].get(name) if isinstance(body.get(group), dict) else None


def _content_part(part: Text | File) -> Json:
    if part.type == "text":
        return {"type": "text", "text": part.text}
    if part.is_image:
        return {"type": "image_url", "image_url": {"url": file_url(part)}}
    return {"type": "file", "file": {"filename": part.name or "file", "file_data": file_url(part)}}


def _assistant_message(message: Message, dialect: Dialect) -> Json:
    calls = [part for part in message.parts if part.type == "tool_call"]
    item: Json = {"reasoning_content": ""} if calls and dialect.calls_need_reasoning_field else {}
    item["role"] = "assistant"
    item["content"] = message.text
    for part in message.parts:
        if part.type == "opaque":
            item |= part.data
        elif part.type == "text" and part.native:
            item |= part.native
    if calls:
        item["tool_calls"] = [_tool_call(call, dialect) for call in calls]
        item["content"] = item["content"] or None
    return item


def _tool_call(call: ToolCall, dialect: Dialect) -> Json:
    if _is_custom(call):
        fields: Json = {"type": "custom"}
    else:
        fields = {"type": "function", "function": {"name": call.name, "arguments": replayed_arguments(call, dialect)}}
    return {"id": call.wire_id, **fields, **(call.native or {})}


def _is_custom(call: ToolCall) -> bool:
    return call.native is not None and "custom" in call.native
