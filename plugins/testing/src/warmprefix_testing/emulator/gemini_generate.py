"""Gemini generateContent, on the Gemini API and Vertex."""

import base64
from collections.abc import Iterator

from .api import Refusal, digest, sign, signed, split, sse
from .gemini_common import Gemini, normalise, repeated
from .records import Json

IMPLICIT_LIFETIME = 300
REPROCESSED = 2050
STAND_IN = "skip_thought_signature_validator"
STAND_INS = (STAND_IN, base64.b64encode(STAND_IN.encode()).decode())


def holding(content: Json, key: str) -> list[Json]:
    return [part for part in repeated(content.get("parts")) if key in part]


class Generate(Gemini):
    name = "gemini.generate"

    def accept(self) -> None:
        body = self.body = normalise(self.body)
        self.streams = self.exchange.path.endswith(":streamGenerateContent")
        if not (contents := repeated(body.get("contents"))):
            raise Refusal("GenerateContentRequest.contents: contents is not specified")
        cached = self._cached_body() if body.get("cachedContent") else None
        earlier = repeated(cached.get("contents")) if cached else []
        self.read_head(cached or body)
        self.read_contents(earlier)
        explicit = self.prompt.end.tokens
        self.read_contents(contents)
        self._check_pairing(earlier + contents)
        self._check_signatures(earlier + contents)
        self.bill(explicit if cached else self._read_implicit())

    def _cached_body(self) -> Json:
        if not self.serves_caches:
            raise Refusal(self.unknown_field.format("cachedContent"))
        self.check_explicit_caching()
        if any(self.body.get(key) for key in ("systemInstruction", "tools", "toolConfig")):
            raise Refusal(
                "Tool config, tools and system instruction should not be set in the request when using cached content."
                if self.vertex
                else "CachedContent can not be used with GenerateContent request setting system_instruction, "
                "tools or tool_config."
            )
        cache = self.find_cache(self.body["cachedContent"])
        if cache.model != self.exchange.model:
            raise Refusal(
                f"Model used by GenerateContent request (models/{self.exchange.model}) and CachedContent "
                f"(models/{cache.model}) has to be the same."
            )
        return cache.body

    def _read_implicit(self) -> int:
        write = self.body.get("cacheControl", {}).get("mode") != "OFF"
        if self.vertex and "cacheControl" in self.body:
            raise Refusal(self.unknown_field.format("cacheControl"))
        store, now = self.state.store, self.exchange.time
        read = store.automatic(self.scope, self.prompt, now, IMPLICIT_LIFETIME, write=write)
        if read < self.minimum:
            return 0
        if self.generation >= 4 and self.prompt.end.tokens - read < REPROCESSED:
            return read - REPROCESSED
        return read

    def _check_pairing(self, contents: list[Json]) -> None:
        asked = 0
        for content in [*contents, {}]:
            answers = len(holding(content, "functionResponse"))
            if answers and not asked:
                raise Refusal("Please ensure that function response turn comes immediately after a function call turn.")
            if answers != asked:
                raise Refusal(
                    "Please ensure that the number of function response parts is equal to the number of "
                    "function call parts of the function call turn."
                )
            asked = len(holding(content, "functionCall"))

    def _check_signatures(self, contents: list[Json]) -> None:
        in_last_turn = True
        for index, content in reversed(list(enumerate(contents))):
            if content.get("role") != "model" and not holding(content, "functionResponse"):
                in_last_turn = False
            calls = holding(content, "functionCall")
            if calls and in_last_turn and self.generation >= 3 and not calls[0].get("thoughtSignature"):
                raise Refusal(
                    "Function call is missing a thought_signature in functionCall parts. Function call "
                    f"`{calls[0]['functionCall']['name']}`, position {index + 1}."
                )
            for part in holding(content, "thoughtSignature") if self.state.check_signatures else ():
                signature = part["thoughtSignature"]
                if signature not in STAND_INS and signed(signature) != [digest(self._signed_fact(part))]:
                    raise Refusal(f"Corrupted thought signature, position {index + 1}.")

    def _signed_fact(self, part: Json) -> tuple[bool, str | None]:
        """A signature holds on its own platform and its own part."""
        return self.vertex, part.get("functionCall", {}).get("name")

    def reply(self) -> Json:
        thinking, parts = self.turn.thinking, list[Json]()
        if thinking and self.body.get("generationConfig", {}).get("thinkingConfig", {}).get("includeThoughts"):
            parts.append({"text": thinking, "thought": True})
        if self.turn.text or not self.calls:
            parts.append({"text": self.turn.text})
        calls: list[Json] = [{"functionCall": {"id": c.id, "name": c.name, "args": c.parsed}} for c in self.calls]
        if thinking is not None or (calls and self.generation >= 3):
            carrier = calls[0] if calls else parts[-1]
            carrier["thoughtSignature"] = sign(self._signed_fact(carrier))
        return self._frame(parts + calls, last=True)

    def _frame(self, parts: list[Json], *, last: bool) -> Json:
        counts = self.exchange
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        usage: Json = {"promptTokenCount": counts.input_tokens, "totalTokenCount": counts.input_tokens}
        if self.state.report_cache:
            usage["promptTokensDetails"] = [{"modality": "TEXT", "tokenCount": counts.input_tokens}]
        if last:
            candidate["finishReason"] = "STOP"
            usage |= {
                "candidatesTokenCount": counts.output_tokens - self.thinking_tokens,
                "thoughtsTokenCount": self.thinking_tokens,
                "cachedContentTokenCount": counts.cached_tokens if self.state.report_cache else 0,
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
            for chunk in split(part["text"]):
                yield sse(self._frame([unsigned | {"text": chunk}], last=False))
            if unsigned != part:
                closing.append(part | {"text": ""})
        yield sse(self._frame(closing or [{"text": ""}], last=True))
