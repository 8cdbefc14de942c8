"""Chat Completions: OpenAI's own, compatible servers, and Claude behind a gateway."""

from collections.abc import Iterator
from typing import Any, ClassVar

from . import compatible_strict, openai_strict, servers
from .claude import Markers
from .handler import Context
from .openai_common import OpenAIHandler, require_offered, require_one_of
from .prompt import as_blocks, canonical
from .records import Json
from .refusal import CallMatcher, Refusal, require_unique
from .signatures import sign
from .store import CacheUse
from .streams import chunks, sse

ROLES = ("system", "developer", "user", "assistant", "tool", "function")
# An assistant message with one of these needs no content.
INSTEAD_OF_CONTENT = ("tool_calls", "function_call", "refusal", "audio")


def definition_of(tool: Json) -> Json:
    """The part of a tool or a call that has its name. A gateway's own tools have none, and stand for themselves."""
    kind = tool.get("type") or "function"  # Mistral lets the type be left out.
    if kind in ("function", "custom"):
        return dict(tool[kind])
    return {"name": kind, **tool}


class ChatCompletions(OpenAIHandler):
    name = "openai.chat"
    cache_options: ClassVar[set[str]] = {"mode", "ttl"}
    request_lifetimes = ("30m",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        model = self.exchange.model.lower()
        self._is_claude = "claude" in model
        self._is_deepseek = "deepseek" in model
        self._uses_markers = self._is_claude or (self.settings.strict and self.server.caches_at_markers)
        self._markers = Markers()
        self._output_format = (self.body.get("response_format") or {}).get("json_schema") or {}
        self.output_schema = self._output_format.get("schema")
        self.output_limit = self.body.get("max_completion_tokens") or self.body.get("max_tokens")

    def read(self) -> None:
        body = self.body
        self.check_cache_fields()
        if body.get("stream_options") and not self.streams:
            message = "The 'stream_options' parameter is only allowed when 'stream' is enabled."
            raise Refusal(message, param="stream_options")
        self.add_service_tier()
        self._read_tools(body.get("tools") or [])
        self.prompt.add("settings", "format", canonical(self._output_format) if self._output_format else "")
        parallel = body.get("parallel_tool_calls") is not False
        self.prompt.add_settings("settings", parallel, body.get("reasoning_effort"), body.get("verbosity") or "medium")
        self._read_messages(body["messages"])
        if self._uses_markers:
            self._markers.finish(body.get("cache_control"))

    def accept(self) -> None:
        super().accept()
        self.exchange.effort = self.body.get("reasoning_effort")

    def check_strictly(self) -> None:
        if self.server is servers.OPENAI:
            openai_strict.check_chat(self.body, self.version)
        else:
            compatible_strict.check(self.body, self.server)

    def use_cache(self) -> CacheUse:
        return self._markers.use_cache(self) if self._uses_markers else super().use_cache()

    def _read_tools(self, tools: list[Json]) -> None:
        definitions = [definition_of(tool) for tool in tools]
        offered = require_unique((definition["name"] for definition in definitions), "Duplicate tool name: '{}'.")
        if self._refuses_functions() and any(tool["type"] == "function" for tool in tools):
            raise Refusal(
                f"Function tools with reasoning_effort are not supported for {self.exchange.model} in "
                "/v1/chat/completions. Use /v1/responses or set reasoning_effort to 'none'.",
                param="reasoning_effort",
            )
        choice = self.body.get("tool_choice")
        if isinstance(choice, dict):
            chosen = choice["allowed_tools"]["tools"] if choice.get("type") == "allowed_tools" else [choice]
            for tool in chosen:
                require_offered(definition_of(tool)["name"], offered)
        if self.shows_tools:
            for tool, definition in zip(tools, definitions, strict=True):
                self.prompt.add("tools", "tool", canonical(definition))
                self._note_marker("tool", tool)

    def _refuses_functions(self) -> bool:
        if self.server is not servers.OPENAI:  # A gateway converts the request to Responses.
            return False
        default_effort = "medium" if self.has_breakpoints else "none"
        effort = self.body.get("reasoning_effort") or default_effort
        return effort != "none" and (self.version == (5, 4) or self.has_breakpoints)

    def _note_marker(self, kind: str, block: Json) -> None:
        """Other servers ignore `cache_control`."""
        if self._uses_markers:
            self._markers.add_block(self.prompt.end, kind, block.get("cache_control"))

    def _read_messages(self, messages: list[Json]) -> None:
        if not messages:
            raise Refusal("Invalid 'messages': empty array.", param="messages", code="empty_array")
        calls = CallMatcher(
            repeated="Invalid parameter: duplicate tool call id {}.",
            unanswered="An assistant message with 'tool_calls' must be followed by tool messages responding "
            "to each 'tool_call_id'. The following tool_call_ids did not have response messages: {}",
            unasked="Invalid parameter: messages with role 'tool' must be a response to a preceding message "
            "with 'tool_calls': {}",
            # Some servers number each reply's calls from 0, and GPT-4o is recorded as using an id again.
            ids_may_recur=not self._is_claude,
        )
        previous_role = ""
        for index, message in enumerate(messages):
            path = f"messages[{index}]"
            role = message["role"]
            require_one_of(role, ROLES, f"{path}.role")
            if role == "tool":
                calls.add_result(message["tool_call_id"])
            else:
                calls.require_all_answered()
            if self.server.refuses_user_after_tool and (previous_role, role) == ("tool", "user"):
                raise Refusal("Unexpected role 'user' after role 'tool'")
            for call in message.get("tool_calls") or ():
                calls.add_call(call["id"])
            self._check_not_empty(message, path)
            self._add_message(message, path)
            previous_role = role
        calls.require_all_answered()

    def _check_not_empty(self, message: Json, path: str) -> None:
        if message.get("tool_calls") == [] and (self.is_gpt or self._is_deepseek):
            param = f"{path}.tool_calls"
        elif message.get("content") in (None, []) and not any(message.get(key) for key in INSTEAD_OF_CONTENT):
            param = f"{path}.content"
        else:
            return
        raise Refusal(f"Invalid '{param}': it must not be null or an empty array.", param=param)

    def _add_message(self, message: Json, path: str) -> None:
        role = message["role"]
        thinking = self._replayed_thinking(message, path)
        self.prompt.add("input", (role, message.get("name")), message.get("tool_call_id") or "")
        if thinking:
            self.prompt.add("input", "thinking", thinking)
        for part in as_blocks(message.get("content") or None):
            if self._is_claude and part.get("cache_control") and part.get("text") == "":
                raise Refusal(f"{path}: cache_control cannot be set for empty text blocks")
            self.add_part(part)
            self._note_marker("tool_result" if role == "tool" else "text", part)
        for call in message.get("tool_calls") or ():
            self.prompt.add("input", ("call", call["id"]), canonical(definition_of(call)))
            self._note_marker("tool_use", call)
        self.end_message(role)

    def _replayed_thinking(self, message: Json, path: str) -> str:
        if self._is_claude:
            details = [item for item in message.get("reasoning_details") or () if item["type"] == "reasoning.text"]
            text = "".join(detail.get("text") or "" for detail in details)
            if details and self.settings.check_signatures and details[-1].get("signature") != sign(text):
                raise Refusal(f"{path}: Invalid `signature` in `thinking` block")
            return text
        thinking: str | None = message.get("reasoning_content")
        for call in message.get("tool_calls") or ():
            came_with_reasoning = (self.prompt.end.key, call["id"]) in self.memory.calls_with_reasoning
            if self._is_deepseek and came_with_reasoning and thinking is None:
                raise Refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")
        return thinking or ""

    def new_call_id(self, index: int) -> str:
        if self.settings.strict and self.server.nine_character_ids:
            return self.new_id("", index)[: compatible_strict.MISTRAL_ID_LENGTH]
        return super().new_call_id(index)

    def reply(self) -> Json:
        message: Json = {"role": "assistant", "content": self.turn.text, "refusal": None}
        if self.calls and not self.turn.text:
            message["content"] = None
        message |= self._thinking_fields()
        if self.calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in self.calls
            ]
        if self.settings.strict and self.calls and compatible_strict.signs_calls(self.body, self.server):
            message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": sign(self.new_id(""))}}
        if self._is_deepseek and self.turn.thinking:
            self.memory.calls_with_reasoning.update((self.prompt.end.key, call.id) for call in self.calls)
        return {
            "id": self.new_id("chatcmpl-"),
            "object": "chat.completion",
            "created": int(self.exchange.time),
            "model": self.exchange.model,
            "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": self._finish_reason()}],
            "usage": self._usage(),
        }

    def _thinking_fields(self) -> Json:
        """The turn's thinking, where this server puts it."""
        thinking = self.turn.thinking
        if thinking is None:
            if self.settings.strict and self.calls and compatible_strict.wants_reasoning_back(self.body, self.server):
                return {"reasoning_content": " "}  # These models always think, so their reply can be sent back.
            return {}
        if self._is_claude:
            detail = {"type": "reasoning.text", "index": 0, "text": thinking, "signature": sign(thinking)}
            return {"reasoning": thinking, "reasoning_details": [detail]}
        if self.settings.strict and self.server is servers.MISTRAL:
            return {"content": [mistral_thinking(thinking), *as_blocks(self.turn.text or None)]}
        return {"reasoning_content": thinking}

    def _finish_reason(self) -> str:
        if self.turn.cut:
            return "length"
        return "tool_calls" if self.calls else "stop"

    def _usage(self) -> Json:
        counts = self.exchange
        usage: Json = {
            "prompt_tokens": counts.input_tokens,
            "completion_tokens": counts.output_tokens,
            "total_tokens": counts.input_tokens + counts.output_tokens,
            "completion_tokens_details": {"reasoning_tokens": self.thinking_tokens},
        }
        if self.settings.strict and self.server is servers.XAI:
            usage["completion_tokens"] -= self.thinking_tokens  # Only its total includes them.
        if self.settings.report_cache:
            usage["prompt_tokens_details"] = {"cached_tokens": counts.cached_tokens}
            if self.has_breakpoints or self._uses_markers:
                usage["prompt_tokens_details"]["cache_write_tokens"] = counts.written_tokens
            if self._is_deepseek:
                usage["prompt_cache_hit_tokens"] = counts.cached_tokens
                usage["prompt_cache_miss_tokens"] = counts.input_tokens - counts.cached_tokens
        return usage

    def events(self, reply: Json) -> Iterator[str]:
        frame: Json = reply | {"object": "chat.completion.chunk", "choices": [], "usage": None}
        [choice] = reply["choices"]
        for delta in deltas(choice["message"]):
            yield sse(frame | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
        yield sse(frame | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
        if (self.body.get("stream_options") or {}).get("include_usage"):
            yield sse(frame | {"usage": reply["usage"]})
        yield "data: [DONE]\n\n"


def mistral_thinking(text: str) -> Json:
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


def deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": None if message["content"] is None else ""}
    for detail in message.get("reasoning_details", ()):
        head = {"type": detail["type"], "index": detail["index"]}
        for piece in chunks(detail["text"]):
            yield {"reasoning": piece, "reasoning_details": [head | {"text": piece}]}
        yield {"reasoning_details": [head | {"signature": detail["signature"]}]}
    for piece in chunks(message.get("reasoning_content") or ""):
        yield {"reasoning_content": piece}
    for content in content_pieces(message["content"]):
        yield {"content": content}
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for piece in chunks(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def content_pieces(content: Any) -> Iterator[str | list[Json]]:
    for block in as_blocks(content):
        if block["type"] == "thinking":
            [thought] = block["thinking"]
            for piece in chunks(thought["text"]):
                yield [mistral_thinking(piece)]
        else:
            yield from chunks(block["text"])
