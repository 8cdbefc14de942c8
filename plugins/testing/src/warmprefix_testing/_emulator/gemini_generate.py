"""Gemini generateContent, on the Gemini API and Vertex."""

import base64
from collections.abc import Iterator

from . import gemini_strict
from .gemini_common import GeminiHandler, as_list, calling_config, declared_functions, missing_signature, parts_with
from .handler import Context, ToolUse
from .records import Json
from .refusal import Refusal
from .signatures import digest, sign, signed_digests
from .store import CacheUse
from .streams import chunks, sse

IMPLICIT_LIFETIME = 300  # Assumed: Google publishes none.
REPROCESSED_TOKENS = 2050
PLACEHOLDER = "skip_thought_signature_validator"
PLACEHOLDER_SIGNATURES = (PLACEHOLDER, base64.b64encode(PLACEHOLDER.encode()).decode())


class GenerateContent(GeminiHandler):
    name = "gemini.generate"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._config = self.body.get("generationConfig", {})
        self._new_contents = as_list(self.body.get("contents"))
        if not self._new_contents:
            raise Refusal("GenerateContentRequest.contents: contents is not specified")
        self._cached = self._cached_body() if self.body.get("cachedContent") else {}
        self._cached_tokens = 0
        self._setup = self._cached or self.body  # Whichever has the system instruction and the tools.
        self._contents = as_list(self._cached.get("contents")) + self._new_contents
        self.streams = self.exchange.path.endswith(":streamGenerateContent")
        self.output_limit = self._config.get("maxOutputTokens")
        self.output_schema = self._config.get("responseJsonSchema") or self._config.get("responseSchema")
        self.forbids_calls = calling_config(self._setup).get("mode", "").upper() == "NONE"

    def _cached_body(self) -> Json:
        if not self.serves_caches:
            raise Refusal(self.unknown_field.format("cachedContent"))
        self.check_explicit_caching()
        if any(self.body.get(key) for key in ("systemInstruction", "tools", "toolConfig")):
            if self.on_vertex:
                raise Refusal(
                    "Tool config, tools and system instruction should not be set in the request when using "
                    "cached content."
                )
            raise Refusal(
                "CachedContent can not be used with GenerateContent request setting system_instruction, "
                "tools or tool_config."
            )
        cache = self.find_cache(self.body["cachedContent"])
        if cache.model != self.exchange.model:
            raise Refusal(
                f"Model used by GenerateContent request (models/{self.exchange.model}) and CachedContent "
                f"(models/{cache.model}) has to be the same."
            )
        return cache.body

    def read(self) -> None:
        if self.on_vertex and not self._cached and "cacheControl" in self.body:
            raise Refusal(self.unknown_field.format("cacheControl"))
        self.read_system_and_tools(self._setup)
        self.read_contents(as_list(self._cached.get("contents")))
        self._cached_tokens = self.prompt.end.tokens
        self.read_contents(self._new_contents)
        self._check_results_match_calls()
        self._check_calls_are_signed()
        if self.settings.check_signatures:
            self._check_signatures()

    def check_strictly(self) -> None:
        gemini_strict.check_sampling(self._config)
        gemini_strict.check_tools(self.body)
        gemini_strict.check_output(self._config, self.version, has_functions=bool(declared_functions(self._setup)))
        gemini_strict.check_contents(self._contents, self.version)
        gemini_strict.check_last_turn(self._contents[-1], self.exchange.model, self.version, on_vertex=self.on_vertex)

    def use_cache(self) -> CacheUse:
        if self._cached:
            return CacheUse(read=self._cached_tokens)
        use = self.memory.store.use_every_prefix(self.scope, self.prompt, self.exchange.time, IMPLICIT_LIFETIME)
        if self.body.get("cacheControl", {}).get("mode") == "OFF":
            use.entries.clear()
        if use.read < self.minimum:
            use.read = 0
        elif self.version >= (4, 0) and self.prompt.end.tokens - use.read < REPROCESSED_TOKENS:
            use.read -= REPROCESSED_TOKENS
        return use

    def _check_results_match_calls(self) -> None:
        calls = 0
        for content in [*self._contents, {}]:
            results = len(parts_with(content, "functionResponse"))
            if content.get("role") == "model" and not results:  # Model turns in a row count as one.
                calls += len(parts_with(content, "functionCall"))
                continue
            if results and not calls:
                raise Refusal("Please ensure that function response turn comes immediately after a function call turn.")
            if results != calls:
                raise Refusal(
                    "Please ensure that the number of function response parts is equal to the number of "
                    "function call parts of the function call turn."
                )
            calls = len(parts_with(content, "functionCall"))

    def _check_calls_are_signed(self) -> None:
        """From Gemini 3, the first call of each step since the user last spoke needs a signature."""
        if self.version < (3, 0):
            return
        for position, content in reversed(list(enumerate(self._contents, 1))):
            if content.get("role") != "model" and not parts_with(content, "functionResponse"):
                return
            calls = parts_with(content, "functionCall")
            if calls and not calls[0].get("thoughtSignature"):
                raise missing_signature(calls[0]["functionCall"]["name"], position)

    def _check_signatures(self) -> None:
        for position, content in enumerate(self._contents, 1):
            for part in parts_with(content, "thoughtSignature"):
                signature = part["thoughtSignature"]
                verifies = signed_digests(signature)[:1] in [[digest(fact)] for fact in self._signable_facts(part)]
                if not verifies and signature not in PLACEHOLDER_SIGNATURES:
                    raise Refusal(f"Corrupted thought signature, position {position}.")

    def _signable_facts(self, part: Json) -> list[tuple[bool, str | bool | None]]:
        """What a signature on this part may be bound to: its platform and its kind of part, or its call's name."""
        if "functionCall" not in part:
            return [(self.on_vertex, None)]
        return [(self.on_vertex, True), (self.on_vertex, part["functionCall"].get("name"))]

    def _sign(self, part: Json) -> str:
        # Strict signatures leave out the call's name, which a client may have to respell before it can send it back.
        facts = self._signable_facts(part)
        if self.settings.strict:
            return sign(facts[0], self.new_id(""))  # Real ones are encrypted thoughts, so no two are alike.
        return sign(facts[-1])

    def reply(self) -> Json:
        thinking = self.turn.thinking
        parts: list[Json] = []
        if thinking and self._config.get("thinkingConfig", {}).get("includeThoughts"):
            parts.append({"text": thinking, "thought": True})
        if self.turn.text or not self.calls:
            parts.append({"text": self.turn.text})
        calls = [call_part(call) for call in self.calls]
        if thinking is not None or (calls and self.version >= (3, 0)):
            carrier = calls[0] if calls else parts[-1]
            carrier["thoughtSignature"] = self._sign(carrier)
        return self._frame(parts + calls, last=True)

    def _frame(self, parts: list[Json], *, last: bool) -> Json:
        counts = self.exchange
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        usage: Json = {"promptTokenCount": counts.input_tokens, "totalTokenCount": counts.input_tokens}
        if self.settings.report_cache:
            usage["promptTokensDetails"] = [{"modality": "TEXT", "tokenCount": counts.input_tokens}]
        if last:
            candidate["finishReason"] = "MAX_TOKENS" if self.turn.cut else "STOP"
            usage |= {
                "candidatesTokenCount": counts.output_tokens - self.thinking_tokens,
                "thoughtsTokenCount": self.thinking_tokens,
                "cachedContentTokenCount": counts.cached_tokens if self.settings.report_cache else 0,
                "totalTokenCount": counts.input_tokens + counts.output_tokens,
            }
        return {
            "candidates": [candidate],
            "usageMetadata": {name: count for name, count in usage.items() if count},  # Zeros are left out.
            "modelVersion": counts.model,
            "responseId": self.new_id("response-"),
        }

    def events(self, reply: Json) -> Iterator[str]:
        """Text comes in chunks and calls come whole; a signature for text comes last, on an empty part."""
        closing: list[Json] = []
        for part in reply["candidates"][0]["content"]["parts"]:
            if "functionCall" in part:
                closing.append(part)
                continue
            unsigned = {key: value for key, value in part.items() if key != "thoughtSignature"}
            for piece in chunks(part["text"]):
                yield sse(self._frame([unsigned | {"text": piece}], last=False))
            if unsigned != part:
                closing.append(part | {"text": ""})
        yield sse(self._frame(closing or [{"text": ""}], last=True))


def call_part(call: ToolUse) -> Json:
    given_id = {"id": call.id} if call.id else {}
    return {"functionCall": given_id | {"name": call.name, "args": call.parsed}}
