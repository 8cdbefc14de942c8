"""Anthropic Messages, on the Claude API, Bedrock and Vertex."""

import json
from collections.abc import Iterator
from dataclasses import replace

from . import anthropic_effort, anthropic_strict, servers
from .anthropic_prompt import BINDING_BETA, PromptReader, betas_of, output_format
from .anthropic_threads import Thread
from .claude import LIFETIMES
from .handler import Context, EarlierRequest, Handler
from .prompt import Difference
from .records import Json
from .refusal import Refusal
from .store import CacheUse
from .streams import chunks, sse

SECTIONS = ("tools", "system", "messages")
ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Messages(Handler):
    name = "anthropic.messages"
    call_prefix = "toolu_"
    unknown_field = "{}: Extra inputs are not permitted"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._on_bedrock = self.exchange.path.endswith(("/invoke", "/invoke-with-response-stream"))
        self._on_cloud = not self.exchange.path.endswith("/messages")
        self._thread = None
        if self.body.get("thread") is not None:
            self._thread = Thread(context, betas_of(self), bedrock=self._on_bedrock)
            self.body = self._thread.body
        self._reader = PromptReader(self, bedrock=self._on_bedrock)
        self._choice = (self.body.get("tool_choice") or {}).get("type")
        self._previous_id = (self.body.get("diagnostics") or {}).get("previous_message_id")
        self.server = servers.find_server(self.exchange.model)
        if self.server is not servers.LLAMA_CPP:
            self.server = replace(servers.CLAUDE, reserves_output=self._reader.model.reserves_output)
        self.output_limit = self.body["max_tokens"]
        self.generates = self.body["max_tokens"] > 0
        self.output_schema = (output_format(self.body) or {}).get("schema")
        self.forbids_calls = self._choice == "none"

    @staticmethod
    def error(refusal: Refusal) -> Json:
        default = "api_error" if refusal.status >= 500 else "invalid_request_error"
        kind = ERROR_TYPES.get(refusal.status, default)
        return {"type": "error", "error": {"type": kind, "message": refusal.message}}

    def accept(self) -> None:
        super().accept()
        self.exchange.effort = anthropic_effort.in_force(self.body)
        if self._thread:
            self._thread.take_turn()

    def read(self) -> None:
        if self._on_bedrock and self.body.get("cache_control") and not self._reader.model.automatic_on_bedrock:
            raise Refusal(self.unknown_field.format("cache_control"))
        if "diagnostics" in self.body and self._on_cloud:
            raise Refusal(self.unknown_field.format("diagnostics"))
        if not self.generates:
            self._check_prewarm()
        self._reader.read()

    def _check_prewarm(self) -> None:
        conflicts = {
            "stream": self.streams,
            "thinking.type 'enabled'": (self.body.get("thinking") or {}).get("type") == "enabled",
            "output_config.format": output_format(self.body),
            "a forced tool_choice": self._choice in ("any", "tool"),
        }
        for feature, used in conflicts.items():
            if used:
                raise Refusal(f"max_tokens: 0 cannot be used with {feature}")

    def check_strictly(self) -> None:
        if self.server is not servers.LLAMA_CPP:
            version = self.exchange.headers.get("anthropic-version", "")
            anthropic_strict.check(self.body, self._reader.model, version, self._reader.betas, on_cloud=self._on_cloud)

    def use_cache(self) -> CacheUse:
        return self._reader.markers.use_cache(self)

    def reply(self) -> Json:
        message = {
            "id": self.new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": self.exchange.model,
            "content": self._content(),
            "stop_reason": self._stop_reason(),
            "stop_sequence": None,
            "usage": self._usage(),
        }
        if "diagnostics" in self.body:
            message["diagnostics"] = self._diagnose()
        if self.body.get("diagnostics") is not None:
            request = EarlierRequest(self._model_and_speed, self.prompt.blocks)
            self.memory.requests[self.credential, self.new_id("msg_")] = request
        if BINDING_BETA in self._reader.betas:
            message["input_transformations"] = self._reader.dropped_thinking
        if self._thread:
            self._thread.hold(message)
        return message

    def _content(self) -> list[Json]:
        content: list[Json] = []
        thinking = self.turn.thinking
        if thinking is not None:
            content.append(
                {"type": "thinking", "thinking": thinking, "signature": self._reader.sign_thinking(thinking)}
            )
        if self.turn.text:
            content.append({"type": "text", "text": self.turn.text})
        content += self._reader.search_before([call.name for call in self.calls], self.new_id("srvtoolu_"))
        for call in self.calls:
            content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed})
        return content

    def _stop_reason(self) -> str:
        if self.filled_window and self.server is not servers.LLAMA_CPP:
            return "model_context_window_exceeded"
        if self.turn.cut or not self.generates:
            return "max_tokens"
        return "tool_use" if self.calls else "end_turn"

    def _usage(self) -> Json:
        counts = self.exchange
        usage = {"input_tokens": counts.input_tokens, "output_tokens": counts.output_tokens}
        if not self.settings.report_cache:
            return usage
        return usage | {
            "input_tokens": counts.input_tokens - counts.cached_tokens - counts.written_tokens,
            "cache_read_input_tokens": counts.cached_tokens,
            "cache_creation_input_tokens": counts.written_tokens,
            "cache_creation": {
                f"ephemeral_{name}_input_tokens": counts.written_by_ttl.get(ttl, 0) for name, ttl in LIFETIMES.items()
            },
        }

    @property
    def _model_and_speed(self) -> str:
        return f"{self.exchange.model} {self.body.get('speed') or 'standard'}"

    def _diagnose(self) -> Json | None:
        if self._previous_id is None:
            return None
        previous = self.memory.requests.get((self.credential, str(self._previous_id)))
        if previous is None:
            return {"cache_miss_reason": {"type": "previous_message_not_found"}}
        difference = self.prompt.first_difference(previous.blocks, SECTIONS)
        if previous.model != self._model_and_speed:
            difference = Difference("model", previous.tokens)
        if difference is None:
            return None
        reason = {"type": f"{difference.cause}_changed", "cache_missed_input_tokens": difference.lost_tokens}
        return {"cache_miss_reason": reason}

    def events(self, reply: Json) -> Iterator[str]:
        usage = reply["usage"]
        start: Json = reply | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        yield sse({"type": "message_start", "message": start})

        calls = iter(self.calls)
        for index, block in enumerate(reply["content"]):
            empty: Json
            if block["type"] == "tool_use":
                empty = {"input": {}}
                deltas = input_deltas(next(calls).arguments)
            elif block["type"] == "server_tool_use":
                empty = {"input": {}}
                deltas = input_deltas(json.dumps(block["input"]))
            elif block["type"] == "tool_search_tool_result":
                empty = {}  # A server tool's result comes whole.
                deltas = []
            elif block["type"] == "thinking":
                empty = {"thinking": "", "signature": ""}
                deltas = [{"type": "thinking_delta", "thinking": piece} for piece in chunks(block["thinking"])]
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            else:
                empty = {"text": ""}
                deltas = [{"type": "text_delta", "text": piece} for piece in chunks(block["text"])]
            yield sse({"type": "content_block_start", "index": index, "content_block": block | empty})
            for delta in deltas:
                yield sse({"type": "content_block_delta", "index": index, "delta": delta})
            yield sse({"type": "content_block_stop", "index": index})

        stop = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
        totals = {key: value for key, value in usage.items() if key != "cache_creation"}
        yield sse({"type": "message_delta", "delta": stop, "usage": totals})
        yield sse({"type": "message_stop"})


def input_deltas(arguments: str) -> list[Json]:
    return [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *chunks(arguments)]]
