"""Anthropic Messages, on the Claude API, Bedrock and Vertex."""

from collections.abc import Iterator

from .anthropic_prompt import BINDING_BETA, Reader
from .api import Answered, Api, Refusal, split, sse
from .records import Json

ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Messages(Api):
    name = "anthropic.messages"
    call_prefix = "toolu_"
    unknown_field = "{}: Extra inputs are not permitted"

    @staticmethod
    def error(refusal: Refusal) -> Json:
        default = "api_error" if refusal.status >= 500 else "invalid_request_error"
        kind = ERROR_TYPES.get(refusal.status, default)
        return {"type": "error", "error": {"type": kind, "message": refusal.message}}

    def accept(self) -> None:
        body, path = self.body, self.exchange.path
        bedrock = path.endswith("/invoke")
        self.reader = Reader(self, bedrock=bedrock)
        if bedrock and body.get("cache_control") and not self.reader.model.automatic_on_bedrock:
            raise Refusal(self.unknown_field.format("cache_control"))
        if "diagnostics" in body and not path.endswith("/messages"):
            raise Refusal(self.unknown_field.format("diagnostics"))
        self.generates = body["max_tokens"] > 0
        if not self.generates:
            self._check_prewarm()
        self.reader.read()
        self.diagnostics = self._diagnose()
        self.reader.markers.bill(self)
        if body.get("diagnostics") is not None:
            answered = Answered(self._model_and_speed, self.prompt.blocks)
            self.state.answered[self.credential, self.new_id("msg_")] = answered

    @property
    def _model_and_speed(self) -> str:
        return f"{self.exchange.model} {self.body.get('speed') or 'standard'}"

    def _check_prewarm(self) -> None:
        conflicts = {
            "stream": self.streams,
            "thinking.type 'enabled'": (self.body.get("thinking") or {}).get("type") == "enabled",
            "output_config.format": (self.body.get("output_config") or {}).get("format"),
            "a forced tool_choice": (self.body.get("tool_choice") or {}).get("type") in ("any", "tool"),
        }
        for feature, used in conflicts.items():
            if used:
                raise Refusal(f"max_tokens: 0 cannot be used with {feature}")

    def _diagnose(self) -> Json | None:
        previous_id = (self.body.get("diagnostics") or {}).get("previous_message_id")
        if previous_id is None:
            return None
        previous = self.state.answered.get((self.credential, previous_id))
        if previous is None:
            return {"cache_miss_reason": {"type": "previous_message_not_found"}}
        departure = self.prompt.departure(previous.blocks, ("tools", "system", "messages"))
        if previous.model != self._model_and_speed:
            departure = "model", previous.blocks[-1][1].tokens
        if departure is None:
            return None
        section, lost = departure
        return {"cache_miss_reason": {"type": f"{section}_changed", "cache_missed_input_tokens": lost}}

    def reply(self) -> Json:
        content: list[Json] = []
        if (thinking := self.turn.thinking) is not None:
            content.append({"type": "thinking", "thinking": thinking, "signature": self.reader.signature(thinking)})
        if self.turn.text:
            content.append({"type": "text", "text": self.turn.text})
        content += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.parsed} for c in self.calls]
        message = {
            "id": self.new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": self.exchange.model,
            "content": content,
            "stop_reason": "tool_use" if self.calls else "end_turn" if self.generates else "max_tokens",
            "stop_sequence": None,
            "usage": self._usage(),
        }
        if "diagnostics" in self.body:
            message["diagnostics"] = self.diagnostics
        if BINDING_BETA in self.reader.betas:
            message["input_transformations"] = self.reader.dropped
        return message

    def _usage(self) -> Json:
        counts = self.exchange
        usage = {"input_tokens": counts.input_tokens, "output_tokens": counts.output_tokens}
        if not self.state.report_cache:
            return usage
        return usage | {
            "input_tokens": counts.input_tokens - counts.cached_tokens - counts.written_tokens,
            "cache_read_input_tokens": counts.cached_tokens,
            "cache_creation_input_tokens": counts.written_tokens,
            "cache_creation": {
                "ephemeral_5m_input_tokens": counts.written_by_ttl.get(300, 0),
                "ephemeral_1h_input_tokens": counts.written_by_ttl.get(3600, 0),
            },
        }

    def events(self, reply: Json) -> Iterator[str]:
        usage, calls = reply["usage"], iter(self.calls)
        start: Json = reply | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        yield sse({"type": "message_start", "message": start})
        for index, block in enumerate(reply["content"]):
            empty: Json
            if block["type"] == "tool_use":
                empty = {"input": {}}
                chunks = ["", *split(next(calls).arguments)]
                deltas = [{"type": "input_json_delta", "partial_json": chunk} for chunk in chunks]
            else:
                kind = block["type"]
                empty = {kind: ""}
                deltas = [{"type": f"{kind}_delta", kind: chunk} for chunk in split(block[kind])]
                if kind == "thinking":
                    empty["signature"] = ""
                    deltas.append({"type": "signature_delta", "signature": block["signature"]})
            yield sse({"type": "content_block_start", "index": index, "content_block": block | empty})
            for delta in deltas:
                yield sse({"type": "content_block_delta", "index": index, "delta": delta})
            yield sse({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
        totals = {key: value for key, value in usage.items() if key != "cache_creation"}
        yield sse({"type": "message_delta", "delta": stop, "usage": totals})
        yield sse({"type": "message_stop"})
