"""The Responses API, used without server-side state."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from warmprefix import Config, File, Message, Reply, Request, Text, Tool, ToolCall, ToolResult
from warmprefix.toolkit import Abilities, Body, Memo

from ._base import LEAST_OUTPUT_TOKENS, TRANSPORT_OPTIONS, OpenAIAdapter
from ._client_tools import APPLY_PATCH, CUSTOM, SHELL, client_call_type, patch_output, shell_output
from ._dialects import Dialect
from ._encoding import file_url, output_format, replayed_arguments
from ._json import Json, body_fields, without
from ._mending import Mender, ResponsesMender, without_error_line
from ._placing import marked_items
from ._responses_format import ResponsesFormat
from ._responses_replies import read_response
from ._responses_stream import ResponsesCollector
from ._usage import naming_only_another_model

_RESERVED_OPTIONS = ("model", "input", "instructions", "stream", "previous_response_id", "conversation")
_ENCRYPTED_REASONING = "reasoning.encrypted_content"
_SEARCH = "tool_search"


class ResponsesAdapter(OpenAIAdapter):
    """The provider `openai`. Each request holds the whole history, and by default the server stores nothing."""

    name = "openai"
    client_method = "responses.create"
    _format = ResponsesFormat
    _mender = ResponsesMender

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        # Not `instructions`: that takes no breakpoint, and some models put it after the input.
        self._system = Memo[str, Json](lambda _, text: _message("developer", [_content_part(Text(text=text))]))

    def abilities(self, refused: frozenset[str], options: Mapping[str, Any]) -> Abilities:
        """OpenAI's own models take `additional_tools` and `configuration_update` items, and deferred tools."""
        profile, is_own = self.profile, self._dialect.first_party
        appends_effort = is_own and profile.appends_effort and "configuration_update" not in refused
        return Abilities(
            notes_in_results=self.wire_format.notes_in_results(refused),
            appends_tools=is_own and profile.appends_tools and "additional_tools" not in refused,
            defers_tools=is_own and profile.defers_tools and "defer_loading" not in refused,
            system_notes=self._takes_system_notes(refused),
            effort_option=("reasoning", "effort") if appends_effort and _takes_updates(body_fields(options)) else None,
        )

    def encode(self, request: Request) -> Json:
        """The body of a request, with the user's options and without I/O."""
        fields, transport = self.split_options(request, TRANSPORT_OPTIONS, _RESERVED_OPTIONS)
        body = Body({"model": request.model, "store": False, **fields}, transport)
        dialect = self._dialect_for(request)
        encoder = self._encoder(dialect)
        self._add_tools(body, request, encoder)
        if any(tool.defer for tool in request.tools) and not any(tool.get("type") == _SEARCH for tool in body["tools"]):
            body["tools"].append({"type": _SEARCH})
        system = self._system_messages(request)
        body["input"] = marked_items(system, encoder.messages(request.messages), request, self._caching)
        if dialect.asks_for_reasoning and not body["store"] and _ENCRYPTED_REASONING not in body.get("include", ()):
            body["include"] = [*body.get("include", ()), _ENCRYPTED_REASONING]

        if request.plain_text and "text" in body:
            body["text"] = without(body["text"], "format")
        elif request.output is not None and not request.plain_text:
            body["text"] = body.get("text", {}) | {"format": {"type": "json_schema", **output_format(request.output)}}

        refused = request.prompt_cache.refused
        cache_options: Json = {}
        if request.prewarm:
            body["max_output_tokens"] = LEAST_OUTPUT_TOKENS
            body.pop("background", None)
            if self._caching.takes_breakpoints and "prewarm" not in refused:
                cache_options["prewarm"] = True
        if self._caching.settings.diagnostics and request.previous_reply_id and "diagnostics" not in refused:
            cache_options["comparison_response_id"] = request.previous_reply_id
        self._caching.add_fields(body, request, **cache_options)
        return body

    def _system_messages(self, request: Request) -> list[Json]:
        parts, stable = request.system_parts, request.stable_parts
        if self._dialect.one_system_message and stable > 1:
            # No marker would go at a checkpoint, so it is not worth a message that a template may refuse.
            parts = (request.prompt_cache.stable_system_prompt, *parts[stable:])
        return self._system(parts)

    def _dialect_for(self, request: Request) -> Dialect:
        dialect = super()._dialect_for(request)
        # What the server stores, it can look up.
        return replace(dialect, reasoning_by_id=True) if body_fields(request.options).get("store") else dialect

    def _encode_tool(self, tool: Tool) -> Json:
        # Left out, strict would be on, and most schemas do not meet it.
        fields = {"description": tool.description, "parameters": tool.parameters, "strict": bool(tool.strict)}
        return {"type": "function", "name": tool.name, **fields}

    def _encode_declared_tool(self, tool: Tool) -> Json:
        return self._encode_tool(tool) | ({"defer_loading": True} if tool.defer else {})

    def _choice_among(self, names: list[str], mode: str) -> Json:
        return {"type": "allowed_tools", "mode": mode, "tools": [{"type": "function", "name": name} for name in names]}

    def encode_message(self, message: Message) -> list[Json]:
        """A reply's output items; or an item for each result, any changes, a user's message and a developer's."""
        if message.role == "assistant":
            return _output_items(message, self._dialect)
        items: list[Json] = []
        content: list[Json] = []
        system_notes: list[Json] = []
        for part in message.parts:
            if part.type == "tool_result":
                items.append({"type": "function_call_output", "call_id": part.wire_id, "output": self._output(part)})
            elif part.type == "text" and part.system:
                system_notes.append(_content_part(part))
            elif part.type == "text" or part.type == "file":
                content.append(_content_part(part))
        if message.tool_change and message.tool_change.added:
            tools = [self._encode_tool(tool) for tool in message.tool_change.added]
            items.append({"type": "additional_tools", "role": "developer", "tools": tools})
        if message.effort:
            items.append({"type": "configuration_update", "reasoning": {"effort": message.effort}})
        if content:
            items.append(_message("user", content))
        if system_notes:
            items.append(_message("developer", system_notes))
        return items

    def _output(self, result: ToolResult) -> str | list[Json]:
        """Only a list takes a breakpoint, and the shape must not depend on whether one is placed."""
        as_list = self._caching.takes_breakpoints or any(part.type == "file" for part in result.content)
        if as_list and result.content:
            return [_content_part(part) for part in result.content]
        return result.text

    def _encode_after(self, previous: Message | None, message: Message, mend: Mender) -> list[Json]:
        message = mend(self.replayable(message))
        if previous is None or not _has_client_call(previous):
            return self.encode_message(message)

        # Each of OpenAI's client-side tools has its own item for a result.
        calls = {call.wire_id: call for call in mend(self.replayable(previous)).tool_calls if client_call_type(call)}
        results = {result.wire_id: result for result in message.tool_results if result.wire_id in calls}
        text_only = [result for id, result in results.items() if client_call_type(calls[id]) != CUSTOM]
        files = [part for result in text_only for part in result.content if part.type == "file"]
        items = []
        for item in self.encode_message(message.with_parts([*message.parts, *files])):
            call_id = item.get("call_id")
            items.append(_client_result(item, calls[call_id], results[call_id]) if call_id in results else item)
        return items

    def post(self, client: Any, body: Json, stream: bool) -> Any:
        """Call `responses.create`."""
        arguments = getattr(body, "transport", {})
        if stream:
            arguments = arguments | {"stream": True}
        elif "stream_options" in body:
            body = without(body, "stream_options")  # Refused on a summary or a ping of a conversation that streams.
        # As extra_body the history skips the SDK's typed walk, which costs ten times the rest of the call.
        return client.responses.create(model=body["model"], extra_body=body, **arguments)

    def collector(self) -> ResponsesCollector:
        """A fresh collector for one stream."""
        return ResponsesCollector()

    def decode(self, raw: Any) -> Reply:
        """The output of a response. Raises `ReplyError` if it failed or is not finished."""
        return naming_only_another_model(read_response(raw), self.model, self.profile.name)


def _takes_updates(fields: Json) -> bool:
    """Not in pro mode, nor where the server may drop or summarise items."""
    is_pro = (fields.get("reasoning") or {}).get("mode") == "pro"
    return not (is_pro or fields.get("truncation") == "auto" or fields.get("context_management"))


def _message(role: str, content: list[Json]) -> Json:
    return {"type": "message", "role": role, "content": content}


def _content_part(part: Text | File) -> Json:
    if part.type == "text":
        return {"type": "input_text", "text": part.text}
    if part.is_image:
        return {"type": "input_image", "image_url": file_url(part), "detail": "auto"}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": part.name or "file", "file_data": file_url(part)}


def _output_items(message: Message, dialect: Dialect) -> list[Json]:
    items: list[Json] = []
    for part in message.parts:
        if part.type == "opaque":
            items.append(part.data)
        elif part.type == "tool_call":
            items.append(_call_item(part, dialect))
        elif part.type == "text" and (part.native or part.text):
            items.append(part.native or _message("assistant", [{"type": "output_text", "text": part.text}]))
    while items and items[-1]["type"] == "reasoning":
        items.pop()  # Reasoning without the item that followed it is refused.
    return items


def _call_item(call: ToolCall, dialect: Dialect) -> Json:
    native = call.native or {}
    if client_call_type(call):
        return native | {"call_id": call.wire_id}
    arguments = replayed_arguments(call, dialect)
    return {"type": "function_call", **native, "call_id": call.wire_id, "name": call.name, "arguments": arguments}


def _has_client_call(message: Message) -> bool:
    if message.role == "user":
        return False
    return any(part.type == "tool_call" and client_call_type(part) for part in message.parts)


def _client_result(function_output: Json, call: ToolCall, result: ToolResult) -> Json:
    call_type = client_call_type(call)
    item = function_output | {"type": f"{call_type}_output"}
    if call_type == APPLY_PATCH:
        return item | patch_output(without_error_line(result))
    if call_type == SHELL:
        return item | shell_output(without_error_line(result), call)
    return item
