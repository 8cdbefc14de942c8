"""Chat Completions: OpenAI's own, compatible servers, and Claude behind a gateway."""

from collections.abc import Iterator
from typing import ClassVar

from .api import Pairing, Refusal, as_blocks, sign, split, sse, unique
from .claude import Markers
from .openai_common import OpenAI, choose
from .prefix import fields
from .records import Json

ROLES = ("system", "developer", "user", "assistant", "tool")


class Chat(OpenAI):
    name = "openai.chat"
    cache_options: ClassVar[set[str]] = {"mode", "ttl"}
    request_lifetimes = ("30m",)

    def accept(self) -> None:
        self.read_cache_fields()
        body, prompt, model = self.body, self.prompt, self.exchange.model.lower()
        self.claude, self.deepseek = "claude" in model, "deepseek" in model
        self.markers = Markers()
        if body.get("stream_options") and not self.streams:
            message = "The 'stream_options' parameter is only allowed when 'stream' is enabled."
            raise Refusal(message, param="stream_options")
        self._read_tools(body.get("tools") or [])
        schema = (body.get("response_format") or {}).get("json_schema")
        prompt.add("settings", "format", fields(schema) if schema else "")
        parallel = body.get("parallel_tool_calls") is not False
        prompt.setting("settings", parallel, body.get("reasoning_effort"), body.get("verbosity") or "medium")
        self._read_messages(body["messages"], mistral="stral" in model)
        if self.claude:
            self.markers.bill(self)
        else:
            self.bill_cache()

    def _read_tools(self, tools: list[Json]) -> None:
        offered = unique((tool[tool["type"]]["name"] for tool in tools), "Duplicate tool name: '{}'.")
        # Reasoning is on by default from 5.6. A gateway ("openai/gpt-...") converts to Responses.
        effort = self.body.get("reasoning_effort") or ("medium" if self.has_breakpoints else "none")
        strict = (self.version == (5, 4) or self.has_breakpoints) and "/" not in self.exchange.model
        if strict and effort != "none" and any(tool["type"] == "function" for tool in tools):
            raise Refusal(
                f"Function tools with reasoning_effort are not supported for {self.exchange.model} in "
                "/v1/chat/completions. Use /v1/responses or set reasoning_effort to 'none'.",
                param="reasoning_effort",
            )
        if isinstance(choice := self.body.get("tool_choice"), dict):
            for tool in choice["allowed_tools"]["tools"] if choice["type"] == "allowed_tools" else [choice]:
                if (name := tool[tool["type"]]["name"]) not in offered:
                    raise Refusal(f"Tool choice '{name}' not found in 'tools' parameter.", param="tool_choice")
        for tool in tools:
            self.prompt.add("tools", "tool", fields(tool[tool["type"]]))
            self._mark("tool", tool)

    def _mark(self, kind: str, block: Json) -> None:
        """Other servers ignore `cache_control`."""
        if self.claude:
            self.markers.block(self.prompt.end, kind, block.get("cache_control"))

    def _read_messages(self, messages: list[Json], *, mistral: bool) -> None:
        if not messages:
            raise Refusal("Invalid 'messages': empty array.", param="messages", code="empty_array")
        pairing = Pairing(
            repeated="Invalid parameter: duplicate tool call id {}.",
            unanswered="An assistant message with 'tool_calls' must be followed by tool messages responding "
            "to each 'tool_call_id'. The following tool_call_ids did not have response messages: {}",
            unasked="Invalid parameter: messages with role 'tool' must be a response to a preceding message "
            "with 'tool_calls': {}",
        )
        previous = ""
        for index, message in enumerate(messages):
            path = f"messages[{index}]"
            role, calls = choose(message["role"], ROLES, f"{path}.role"), message.get("tool_calls")
            if role == "tool":
                pairing.result(message["tool_call_id"])
            else:
                pairing.settle()
            if mistral and (previous, role) == ("tool", "user"):
                raise Refusal("Unexpected role 'user' after role 'tool'")
            if calls == [] or (not calls and message.get("content") in (None, [])):
                param = f"{path}.{'tool_calls' if calls == [] else 'content'}"
                raise Refusal(f"Invalid '{param}': it must not be null or an empty array.", param=param)
            thinking = self._replayed_thinking(message, path)
            self.prompt.add("input", (role, message.get("name")), message.get("tool_call_id") or "")
            if thinking:
                self.prompt.add("input", "thinking", thinking)
            for part in as_blocks(message.get("content") or None):
                if self.claude and part.get("cache_control") and part.get("text") == "":
                    raise Refusal(f"{path}: cache_control cannot be set for empty text blocks")
                self.add_part(part)
                self._mark("tool_result" if role == "tool" else "text", part)
            for call in calls or ():
                pairing.call(call["id"])
                self.prompt.add("input", ("call", call["id"]), fields(call[call["type"]]))
                self._mark("tool_use", call)
            self.end_message(role)
            previous = role
        pairing.settle()

    def _replayed_thinking(self, message: Json, path: str) -> str:
        if self.claude:
            details = [d for d in message.get("reasoning_details") or () if d["type"] == "reasoning.text"]
            text = "".join(detail.get("text") or "" for detail in details)
            if details and self.state.check_signatures and details[-1].get("signature") != sign(text):
                raise Refusal(f"{path}: Invalid `signature` in `thinking` block")
            return text
        thinking: str | None = message.get("reasoning_content")
        for call in message.get("tool_calls") or ():
            if thinking is None and (self.prompt.end.key, call["id"]) in self.state.reasoned:
                raise Refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")
        return thinking or ""

    def reply(self) -> Json:
        text, thinking = self.turn.text, self.turn.thinking
        message: Json = {
            "role": "assistant",
            "content": text or (None if self.calls else ""),
            "refusal": None,
        }
        if thinking is not None and self.claude:
            detail = {"type": "reasoning.text", "index": 0, "text": thinking, "signature": sign(thinking)}
            message |= {"reasoning": thinking, "reasoning_details": [detail]}
        elif thinking is not None:
            message["reasoning_content"] = thinking
            if self.deepseek and thinking:
                self.state.reasoned.update((self.prompt.end.key, call.id) for call in self.calls)
        if self.calls:
            message["tool_calls"] = [
                {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
                for c in self.calls
            ]
        finish = "tool_calls" if self.calls else "stop"
        return {
            "id": self.new_id("chatcmpl-"),
            "object": "chat.completion",
            "created": int(self.exchange.time),
            "model": self.exchange.model,
            "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish}],
            "usage": self._usage(),
        }

    def _usage(self) -> Json:
        counts = self.exchange
        usage: Json = {
            "prompt_tokens": counts.input_tokens,
            "completion_tokens": counts.output_tokens,
            "total_tokens": counts.input_tokens + counts.output_tokens,
            "completion_tokens_details": {"reasoning_tokens": self.thinking_tokens},
        }
        if self.state.report_cache:
            usage["prompt_tokens_details"] = {"cached_tokens": counts.cached_tokens}
            if self.has_breakpoints or self.claude:
                usage["prompt_tokens_details"]["cache_write_tokens"] = counts.written_tokens
            if self.deepseek:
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


def deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": None if message["content"] is None else ""}
    for detail in message.get("reasoning_details", ()):
        head = {"type": detail["type"], "index": detail["index"]}
        for chunk in split(detail["text"]):
            yield {"reasoning": chunk, "reasoning_details": [head | {"text": chunk}]}
        yield {"reasoning_details": [head | {"signature": detail["signature"]}]}
    for name in ("reasoning_content", "content"):
        for chunk in split(message.get(name) or ""):
            yield {name: chunk}
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for chunk in split(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": chunk}}]}
