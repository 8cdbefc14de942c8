"""The Responses API, used without server-side state."""

from typing import Any

from warmprefix import (
    Config,
    ConversationError,
    File,
    Message,
    Opaque,
    Reply,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from warmprefix.toolkit import Body, Memo

from .base import TRANSPORT, Json, OpenAIAdapter, as_json, file_url, present, read_usage, replayed_arguments

_LEAST_OUTPUT_TOKENS = 16
_RESERVED = ("model", "input", "instructions", "stream", "previous_response_id", "conversation")
_STOP_REASONS = {"max_output_tokens": "length", "content_filter": "refusal"}


class ResponsesAdapter(OpenAIAdapter):
    name = "openai"
    request_takes_long_ttl = True

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        # Not `instructions`: that takes no breakpoint, and some models put it after the input.
        self._system = Memo[str, Json](lambda _, text: _message("developer", [_content(Text(text=text))]))

    @property
    def notes_in_results(self) -> bool:
        return not self._rules.keeps_reasoning

    @property
    def appends_tools(self) -> bool:
        return self._rules.first_party and not self.refused("additional_tools")

    def _encode_tool(self, tool: Tool) -> Json:
        # Left out, strict would be on, and most schemas do not meet it.
        fields = {"description": tool.description, "parameters": tool.parameters, "strict": bool(tool.strict)}
        return {"type": "function", "name": tool.name, **fields}

    def encode_message(self, message: Message) -> list[Json]:
        if message.role == "assistant":
            items = [item for part in message.parts if (item := _output_item(part, self._rules.first_party))]
            while items and items[-1]["type"] == "reasoning":
                items.pop()  # Reasoning without the item that followed it is refused.
            return items
        items = [
            {"type": "function_call_output", "call_id": result.wire_id, "output": self._output(result)}
            for result in message.tool_results
        ]
        if message.tool_change and message.tool_change.added:
            tools = [self._encode_tool(tool) for tool in message.tool_change.added]
            items.append({"type": "additional_tools", "role": "developer", "tools": tools})
        if content := [_content(part) for part in message.parts if isinstance(part, Text | File)]:
            items.append(_message("user", content))
        return items

    def _output(self, result: ToolResult) -> str | list[Json]:
        """Only a list takes a breakpoint, and the shape must not depend on whether one is placed."""
        as_list = self._rules.breakpoints or any(isinstance(part, File) for part in result.content)
        return [_content(part) for part in result.content] if as_list and result.content else result.text

    def encode(self, request: Request) -> Json:
        fields, transport = self.split_options(request, TRANSPORT, _RESERVED)
        body = Body({"model": request.model, "store": False, **fields}, transport)
        if tools := [*self._tools(request.tools), *fields.get("tools", ())]:
            body["tools"] = tools
        if (allowed := self._allowed_tools(body, request)) is not None:
            names = [{"type": "function", "name": name} for name in allowed]
            choice = {"type": "allowed_tools", "mode": body.get("tool_choice", "auto"), "tools": names}
            body["tool_choice"] = choice if allowed else "none"
        system = self._system([text for text in request.system_blocks if text])
        body["input"] = self._marked(system, self.encode_messages(request.messages), request)

        cache_options: Json = {}
        if request.prewarm:
            body["max_output_tokens"] = _LEAST_OUTPUT_TOKENS
            if self._rules.breakpoints and not self.refused("prewarm"):
                cache_options["prewarm"] = True
        if self._settings.diagnostics and request.previous_reply_id and not self.refused("diagnostics"):
            cache_options["comparison_response_id"] = request.previous_reply_id
        self._add_cache_fields(body, request, **cache_options)
        return body

    def post(self, client: Any, body: Json, stream: bool) -> Any:
        # As extra_body the history skips the SDK's typed walk, which costs ten times the rest of the call.
        arguments = getattr(body, "transport", {}) | ({"stream": True} if stream else {})
        return client.responses.create(model=body["model"], extra_body=body, **arguments)

    def collector(self) -> "_Collector":
        return _Collector()

    def decode(self, raw: Any) -> Reply:
        data = as_json(raw)
        output = data.get("output") or ()
        message = Message(role="assistant", parts=tuple(map(_part, output)))
        status = (data.get("incomplete_details") or {}).get("reason") or data.get("status") or "completed"
        if status == "completed":
            refused = any(part.get("refusal") for item in output for part in item.get("content") or ())
            status = "tool_calls" if message.tool_calls else "refusal" if refused else "stop"
        diagnosis = data.get("prompt_cache_diagnostics") or {}
        return Reply(
            message=message,
            usage=read_usage(data),
            stop_reason=_STOP_REASONS.get(status, status),
            id=data.get("id"),
            diagnosis=diagnosis.get("reason") or diagnosis.get("type"),
            raw=raw,
        )


def _message(role: str, content: list[Json]) -> Json:
    return {"type": "message", "role": role, "content": content}


def _content(part: Text | File) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if part.is_image:
        return {"type": "input_image", "image_url": file_url(part), "detail": "auto"}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": part.name or "file", "file_data": file_url(part)}


def _output_item(part: object, first_party: bool) -> Json | None:
    match part:
        case Text() if part.native or part.text:
            return part.native or _message("assistant", [{"type": "output_text", "text": part.text}])
        case ToolCall():
            call = {"call_id": part.wire_id, "name": part.name, "arguments": replayed_arguments(part, first_party)}
            return {"type": "function_call", **(part.native or {}), **call}
        case Opaque():
            return part.data
    return None


def _part(item: Json) -> Text | ToolCall | Opaque:
    item = present(item)
    if item["type"] == "message":
        content = [present(part) for part in item.get("content", ())]
        text = "".join(part.get("text") or part.get("refusal") or "" for part in content)
        return Text(text=text, native=item | {"content": content})
    if item["type"] == "function_call":
        extras = {key: value for key, value in item.items() if key not in ("type", "call_id", "name", "arguments")}
        return ToolCall.parse(item.get("call_id", ""), item["name"], item.get("arguments"), extras or None)
    return Opaque(data=item)


class _Collector:
    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json | None = None

    def feed(self, chunk: Any) -> str:
        event = as_json(chunk)
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                return str(event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])  # Only here is encrypted reasoning final.
            case "response.completed" | "response.incomplete":
                self._response = event["response"]
            case "response.failed":
                problem = (event["response"].get("error") or {}).get("message")
                raise ConversationError(f"The response failed: {problem}. Nothing was kept: send again.")
        return ""

    def finish(self) -> Any:
        from openai.types.responses import Response

        if self._response is None:
            return None
        return Response.construct(None, **self._response | ({"output": self._items} if self._items else {}))
