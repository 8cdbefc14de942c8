"""Bedrock's Converse and ConverseStream."""

import json
from collections.abc import Iterator

from . import converse_strict
from .claude import Claude
from .converse_models import NOVA, find_model
from .converse_points import LIFETIMES
from .converse_prompt import PromptReader, output_format
from .handler import Context, Handler
from .overflow import Overflow
from .records import Json
from .refusal import Refusal
from .servers import Server
from .store import CacheUse
from .streams import AWS_EVENT_STREAM, aws_event, chunks

ERROR_TYPES = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    500: "InternalServerException",
    503: "ServiceUnavailableException",
}


def too_long(size: Overflow) -> Refusal:
    return Refusal("The model returned the following errors: Input is too long for requested model.")


def too_long_for_nova(size: Overflow) -> Refusal:
    return Refusal(
        "The model returned the following errors: Input Tokens Exceeded: Number of input tokens exceeds maximum "
        "length. Please update the input to try again."
    )


class Converse(Handler):
    name = "bedrock.converse"
    call_prefix = "tooluse_"
    unknown_field = "Malformed input request: extraneous key [{}] is not permitted, please reformat your input."
    stream_type = AWS_EVENT_STREAM

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._model = find_model(self.exchange.model)
        self._reader = PromptReader(self, self._model)
        self.server = Server("Bedrock", too_long_for_nova if self._model is NOVA else too_long)
        if self._model.family == "claude":
            reserves_output = Claude(self.exchange.model).reserves_output
            self.server = Server("Bedrock", too_long, reserves_output=reserves_output, stops_when_full=True)
        self.streams = self.exchange.path.endswith("-stream")
        self.output_limit = (self.body.get("inferenceConfig") or {}).get("maxTokens")
        if output_format(self.body):
            self.output_schema = json.loads(output_format(self.body)["structure"]["jsonSchema"]["schema"])

    @staticmethod
    def error(refusal: Refusal) -> Json:
        return {"message": refusal.message}

    @staticmethod
    def error_headers(refusal: Refusal) -> dict[str, str]:
        if refusal.status not in ERROR_TYPES:
            return {}
        return {"x-amzn-errortype": ERROR_TYPES[refusal.status]}

    def read(self) -> None:
        if self.output_limit is not None and self.output_limit < 1:
            raise Refusal("inferenceConfig.maxTokens: Member must have value greater than or equal to 1")
        self._reader.read()

    def check_strictly(self) -> None:
        converse_strict.check(self.body, self._model, self.exchange.model)

    def use_cache(self) -> CacheUse:
        return self._reader.points.use_cache(self)

    def reply(self) -> Json:
        return {
            "output": {"message": {"role": "assistant", "content": self._content()}},
            "stopReason": self._stop_reason(),
            "usage": self._usage(),
            "metrics": {"latencyMs": 0},
        }

    def _content(self) -> list[Json]:
        content: list[Json] = []
        if self.turn.thinking is not None:
            reasoning = {"text": self.turn.thinking}
            if self._model.family == "claude":
                reasoning["signature"] = self._reader.sign_reasoning(self.turn.thinking)
            content.append({"reasoningContent": {"reasoningText": reasoning}})
        if self.turn.text:
            content.append({"text": self.turn.text})
        for call in self.calls:
            content.append({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.parsed}})
        return content

    def _stop_reason(self) -> str:
        if self.filled_window:
            return "model_context_window_exceeded"
        if self.turn.cut:
            return "max_tokens"
        return "tool_use" if self.calls else "end_turn"

    def _usage(self) -> Json:
        counts = self.exchange
        usage: Json = {
            "inputTokens": counts.input_tokens,
            "outputTokens": counts.output_tokens,
            "totalTokens": counts.input_tokens + counts.output_tokens,
        }
        uses_cache = self._reader.points.breakpoints or self._model.caches_implicitly
        if not uses_cache or not self.settings.report_cache:
            return usage
        usage["inputTokens"] -= counts.cached_tokens + counts.written_tokens
        usage["cacheReadInputTokens"] = counts.cached_tokens
        usage["cacheWriteInputTokens"] = counts.written_tokens
        if self._model.takes_ttl and counts.written_tokens:
            names = {seconds: name for name, seconds in LIFETIMES.items()}
            written = counts.written_by_ttl.items()
            usage["cacheDetails"] = [{"ttl": names[seconds], "inputTokens": tokens} for seconds, tokens in written]
        return usage

    def stream(self, reply: Json) -> Iterator[bytes]:
        yield aws_event("messageStart", {"role": "assistant"})
        calls = iter(self.calls)
        for index, block in enumerate(reply["output"]["message"]["content"]):
            place = {"contentBlockIndex": index}
            deltas: list[Json]
            if "toolUse" in block:
                call = next(calls)
                yield aws_event(
                    "contentBlockStart", place | {"start": {"toolUse": {"toolUseId": call.id, "name": call.name}}}
                )
                deltas = [{"toolUse": {"input": piece}} for piece in ["", *chunks(call.arguments)]]
            elif "reasoningContent" in block:
                reasoning = block["reasoningContent"]["reasoningText"]
                deltas = [{"reasoningContent": {"text": piece}} for piece in chunks(reasoning["text"])]
                if "signature" in reasoning:
                    deltas.append({"reasoningContent": {"signature": reasoning["signature"]}})
            else:
                deltas = [{"text": piece} for piece in chunks(block["text"])]
            for delta in deltas:
                yield aws_event("contentBlockDelta", place | {"delta": delta})
            yield aws_event("contentBlockStop", place)
        yield aws_event("messageStop", {"stopReason": reply["stopReason"]})
        yield aws_event("metadata", {"usage": reply["usage"], "metrics": reply["metrics"]})
