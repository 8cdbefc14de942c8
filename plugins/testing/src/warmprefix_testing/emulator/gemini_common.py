"""What Gemini's generation and cache endpoints share: spelling, errors, model rules and the prompt."""

import re
from typing import Any

from .api import Api, Refusal, unique
from .prefix import MEDIA_TOKENS, fields
from .records import GeminiCache, Json

STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
# The keys under these are the user's own.
OPAQUE = {"args", "response", "parameters", "parametersJsonSchema", "responseSchema", "responseJsonSchema"}


def camel(name: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), name) if "_" in name else name


def normalise(value: Any) -> Any:
    """The API reads snake_case and camelCase alike, and null as absent."""
    if isinstance(value, list):
        return [normalise(item) for item in value]
    if not isinstance(value, dict):
        return value
    named = {camel(key): item for key, item in value.items() if item is not None}
    return {key: item if key in OPAQUE else normalise(item) for key, item in named.items()}


def repeated(value: Any) -> list[Json]:
    """A list of one may be sent bare."""
    return [value] if isinstance(value, dict) else list(value or ())


class Gemini(Api):
    unknown_field = 'Invalid JSON payload received. Unknown name "{}": Cannot find field.'

    @staticmethod
    def error(refusal: Refusal) -> Json:
        status = STATUSES.get(refusal.status, "INTERNAL")
        return {"error": {"code": refusal.status, "message": refusal.message, "status": status}}

    @property
    def vertex(self) -> bool:
        return "/projects/" in self.exchange.path or "/publishers/" in self.exchange.path

    @property
    def serves_caches(self) -> bool:
        return self.vertex or not re.search(r"/v1/(models|cachedContents)", self.exchange.path)

    @property
    def generation(self) -> int:
        found = re.search(r"gemini-(\d+)", self.exchange.model)
        return int(found[1]) if found else 3

    @property
    def minimum(self) -> int:
        return 4096 if self.generation >= 3 else 2048

    def check_explicit_caching(self) -> None:
        if self.generation >= 4:
            raise Refusal(f"Explicit context caching is not supported for models/{self.exchange.model}.")

    def find_cache(self, name: str) -> GeminiCache:
        self.state.live_caches(self.exchange.time)
        cache_id = name.rpartition("/")[2]
        cache = self.state.caches.get(cache_id)
        if cache and cache.credential == self.credential:
            if cache.ended is None:
                return cache
            if self.vertex and cache.ended == cache.expires:
                raise Refusal(f"Cache content {cache_id} is expired.")
        if self.vertex:
            raise Refusal(f"Not found: cached content metadata for {cache_id}.", 404)
        raise Refusal("CachedContent not found (or permission denied)", 403)

    def read_head(self, body: Json) -> None:
        """Lay out the system instruction and the tools."""
        for part in repeated(body.get("systemInstruction", {}).get("parts")):
            self._add_part("system", part)
        tools = repeated(body.get("tools"))
        functions = [function for tool in tools for function in repeated(tool.get("functionDeclarations"))]
        names = unique((f["name"] for f in functions), "Duplicate function declaration found: {}")
        for tool in [*functions, *(tool for tool in tools if "functionDeclarations" not in tool)]:
            self.prompt.add("tools", "tool", fields(tool))
        calling = body.get("toolConfig", {}).get("functionCallingConfig", {})
        if allowed := calling.get("allowedFunctionNames"):
            if calling.get("mode", "").upper() not in ("ANY", "VALIDATED"):
                raise Refusal("Please set allowed_function_names only when the mode is ANY or VALIDATED.")
            if not names.issuperset(allowed):
                raise Refusal("allowed_function_names should be a subset of the function_declarations.")

    def read_contents(self, contents: list[Json]) -> None:
        for index, content in enumerate(contents):
            role, parts = content.get("role") or "user", repeated(content.get("parts"))
            if role not in ("user", "model"):
                raise Refusal("Please use a valid role: user, model.")
            if not parts:
                raise Refusal(f"GenerateContentRequest.contents[{index}].parts must not be empty.")
            if role == "user" and all(part.get("text") == "" for part in parts):
                raise Refusal("Unable to submit request because it must have a text parameter.")
            self.prompt.add("contents", role)
            for part in parts:
                self._add_part("contents", part)

    def _add_part(self, section: str, part: Json) -> None:
        if "text" in part:
            self.prompt.add(section, bool(part.get("thought")), part["text"])
        elif media := part.get("inlineData") or part.get("fileData"):
            self.prompt.add(section, fields(media), tokens=MEDIA_TOKENS)
        elif step := part.get("functionCall") or part.get("functionResponse"):
            self.prompt.add(section, "function", fields(step, "parts"))
            for attachment in repeated(step.get("parts")):
                self._add_part(section, attachment)
        elif part.keys() - {"thought", "thoughtSignature"}:
            self.prompt.add(section, "part", fields(part, "thought", "thoughtSignature"))
        elif "thoughtSignature" not in part:
            raise Refusal("parts.data: required oneof field 'data' must have one initialized field")
