"""Chat Completions, on OpenAI or any compatible server."""

from collections.abc import Mapping, Sequence
from typing import Any

from warmprefix import Config, File, Message, PromptCacheHint, Reply, Request, Text, Tool, ToolCall
from warmprefix.toolkit import Body, Memo

from ._base import LEAST_OUTPUT_TOKENS, TRANSPORT_OPTIONS, OpenAIAdapter
from ._chat_replies import read_completion
from ._chat_stream import ChatCollector
from ._dialects import Dialect
from ._encoding import file_url, output_format, replayed_arguments, system_blocks
from ._json import Json, without, without_nulls
from ._markers import (
    count_system_items,
    first_places,
    is_out_of_reach,
    last_place,
    markers_on,
    put_marker,
    with_text_part,
)
from ._mending import ChatMender, without_user_after_tool

_RESERVED_OPTIONS = ("model", "messages", "stream")
_THINKING_OPTIONS = ("thinking", "reasoning", "reasoning_effort")
_MAX_CACHE_CONTROLS = 4


class ChatCompletionsAdapter(OpenAIAdapter):
    """The provider `openai-chat`. Subclass it, with another `name`, for a server that needs its own spelling."""

    name = "openai-chat"
    client_method = "chat.completions.create"
    request_takes_long_ttl = False
    _mender = ChatMender
    _items_field = "messages"
    _text_type = "text"

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self._system = Memo[str, Json](lambda _, text: self._system_message([text]))

    @property
    def notes_in_results(self) -> bool:
        """True on other servers. OpenAI's own models replay no reasoning on this API, so they have none to lose."""
        return not self._model.first_party or self.refused("user_after_tool")

    def encode(self, request: Request) -> Json:
        """The body of a request, with the user's options and without I/O."""
        fields, transport = self.split_options(request, TRANSPORT_OPTIONS, _RESERVED_OPTIONS)
        body = Body({"model": request.model, **fields}, transport)
        dialect = self._dialect_for(request)
        encoder = self._encoder(dialect)
        self._add_tools(body, request, encoder)

        system = self._system_messages(request)
        body["messages"] = self._marked_items(system, encoder.messages(request.messages), request)
        if not dialect.user_after_tool:
            body["messages"] = without_user_after_tool(body["messages"])

        if request.plain_text:
            body.pop("response_format", None)
        elif request.output is not None:
            body["response_format"] = {"type": "json_schema", "json_schema": output_format(request.output)}
        if request.prewarm:
            _limit_output(body, dialect)
        self._add_cache_fields(body, request)
        return body

    def _system_messages(self, request: Request) -> list[Json]:
        blocks = system_blocks(request)
        if len(blocks) < 2 or not self._dialect.one_system_message:
            return self._system(blocks)
        if self._dialect.cache_control:
            return [self._system_message(blocks)]
        return self._system([request.system])

    def _system_message(self, blocks: list[str]) -> Json:
        return {"role": "system", "content": self._content([Text(text=text) for text in blocks])}

    def _encode_tool(self, tool: Tool) -> Json:
        fields = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        return {"type": "function", "function": without_nulls(fields | {"strict": tool.strict})}

    def _choice_among(self, names: list[str], mode: str) -> Json:
        tools = [{"type": "function", "function": {"name": name}} for name in names]
        return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}

    def encode_message(self, message: Message) -> list[Json]:
        """An assistant message; or a tool message for each result, and then a user message for the rest."""
        if message.role == "assistant":
            return [_assistant_message(message, self._dialect)]
        items: list[Json] = []
        rest: list[Text | File] = []
        for part in message.parts:
            if part.type == "tool_result":
                texts = [piece for piece in part.content if piece.type == "text"]
                items.append({"role": "tool", "tool_call_id": part.wire_id, "content": self._content(texts)})
                rest += [piece for piece in part.content if piece.type == "file"]  # Tool messages take none.
            elif part.type == "text" or part.type == "file":
                rest.append(part)
        if rest:
            items.append({"role": "user", "content": self._content(rest)})
        return items

    def _content(self, parts: Sequence[Text | File]) -> str | list[Json]:
        """Every server takes a string. Only a list takes a marker, so it is used wherever one may go."""
        texts = [part.text for part in parts if part.type == "text"]
        takes_markers = self._model.breakpoints or self._dialect.cache_control
        if parts and (takes_markers or len(texts) < len(parts)):
            return [_content_part(part) for part in parts]
        return "\n\n".join(texts)

    def mends(self, request: Request) -> bool:
        """Whether a tool or a message of the request is respelled for this server."""
        # Alibaba's models get lists of parts for the sake of their markers, where joined text would do.
        splits_text = self._dialect.cache_control and self._dialect.one_system_message
        has_custom_calls = any(_is_custom(call) for message in request.messages for call in message.tool_calls)
        return splits_text or has_custom_calls or super().mends(request)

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
        return read_completion(raw, self._dialect.binds_reasoning)

    # Models that cache at `cache_control` markers: Claude and Qwen behind a gateway.

    @property
    def _has_cache_control(self) -> bool:
        return self._dialect.cache_control and not self.refused("cache_control")

    def _marker(self, hint: PromptCacheHint) -> Json | None:
        if hint.enabled and self._has_cache_control:
            return _cache_control(one_hour=self._writes_for_an_hour(hint))
        return super()._marker(hint)

    def _writes_for_an_hour(self, hint: PromptCacheHint) -> bool:
        return self._dialect.one_hour_markers and self.lifetime(hint) > 300

    @property
    def _marker_budget(self) -> int:
        if self._dialect.one_hour_markers:
            return int(self._anthropic_setting("max_markers", default=_MAX_CACHE_CONTROLS))
        return _MAX_CACHE_CONTROLS if self._dialect.cache_control else super()._marker_budget

    def _marked_foreign_items(self, body: Json, hint: PromptCacheHint) -> list[Json]:
        if not self._has_cache_control:
            return super()._marked_foreign_items(body, hint)
        # Every message gets the shape that takes a marker, so that its shape does not change when the marker moves on.
        items = [with_text_part(item, "text") for item in body["messages"]]
        own = [markers_on(item, "cache_control") for item in items]
        if body.get("cache_control") and items:
            own[-1].append(body["cache_control"])  # At the top level, it marks the last block.
        on_tools = [marker for tool in body.get("tools") or () for marker in markers_on(tool, "cache_control")]
        used = len(on_tools) + sum(map(len, own))

        previous_end = hint.previous_end if is_out_of_reach(items, hint.previous_end) else 0
        places = [last_place(items, end) for end in (hint.current_end, previous_end, count_system_items(items))]
        free = [place for place in places if place and not own[place.item]]
        # Every marker of an hour must come before every shorter one.
        last_long = max((n for n, markers in enumerate(own) if any(m.get("ttl") == "1h" for m in markers)), default=0)
        for place in first_places(free, self._marker_budget - used):
            one_hour = place.item < last_long if used else self._writes_for_an_hour(hint)
            put_marker(items, place, _cache_control(one_hour))
        return items

    def longest_retention(self, hint: PromptCacheHint) -> int | None:
        """As on Responses, or the lifetime of a `cache_control` marker."""
        return self.lifetime(hint) if self._has_cache_control else super().longest_retention(hint)

    def write_price(self, hint: PromptCacheHint) -> float | None:
        """As on Responses, or the price of writing at a `cache_control` marker."""
        if not self._has_cache_control:
            return super().write_price(hint)
        return 2.0 if self._writes_for_an_hour(hint) else 1.25

    def renewal_price(self, options: Mapping[str, Any]) -> float | None:
        """The price of a read, unless a gateway may turn the options into a thinking budget that a ping must pay."""
        if not self._has_cache_control:
            return super().renewal_price(options)
        fields = {**options, **(options.get("extra_body") or {})}
        return None if any(fields.get(name) for name in _THINKING_OPTIONS) else self.cache_read_price


def _cache_control(one_hour: bool) -> Json:
    return {"cache_control": {"type": "ephemeral", "ttl": "1h"} if one_hour else {"type": "ephemeral"}}


def _limit_output(body: Json, dialect: Dialect) -> None:
    """Have a prewarm generate as little as the server allows."""
    field = "max_completion_tokens" if "max_completion_tokens" in body else dialect.output_limit
    # A prediction is refused beside a limit, and further choices would only be billed.
    for name in ("max_tokens", "max_completion_tokens", "prediction", "n"):
        body.pop(name, None)
    # Claude's limit must be above its thinking budget, which cannot go, since it is part of the prefix.
    budget = _option(body, "thinking", "budget_tokens") or _option(body, "reasoning", "max_tokens")
    body[field] = budget + 1 if budget and dialect.binds_reasoning else LEAST_OUTPUT_TOKENS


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
