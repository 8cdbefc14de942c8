"""What Gemini's generation and cache endpoints share: spelling, errors, model rules and the prompt."""

import re
from typing import Any

from .handler import Context, Handler
from .prompt import MEDIA_TOKENS, canonical
from .records import GeminiCache, Json
from .refusal import Refusal, require_unique
from .servers import GEMINI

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


def camel_case(name: str) -> str:
    if "_" not in name:
        return name
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), name)


def normalise(value: Any) -> Any:
    """The API reads snake_case and camelCase alike, and null as absent."""
    if isinstance(value, list):
        return [normalise(item) for item in value]
    if not isinstance(value, dict):
        return value
    renamed = {camel_case(key): item for key, item in value.items() if item is not None}
    return {key: item if key in OPAQUE else normalise(item) for key, item in renamed.items()}


def as_list(value: Any) -> list[Json]:
    """A list of one may be sent bare."""
    return [value] if isinstance(value, dict) else list(value or ())


def parts_with(content: Json, key: str) -> list[Json]:
    return [part for part in as_list(content.get("parts")) if key in part]


def declared_functions(body: Json) -> list[Json]:
    return [function for tool in as_list(body.get("tools")) for function in as_list(tool.get("functionDeclarations"))]


def calling_config(body: Json) -> Json:
    return dict(body.get("toolConfig", {}).get("functionCallingConfig", {}))


def gemini_version(model: str) -> tuple[int, int]:
    """A name without one, such as an alias, counts as Gemini 3."""
    found = re.search(r"gemini-(?P<major>\d+)(\.(?P<minor>\d+))?", model)
    if not found:
        return 3, 0
    return int(found["major"]), int(found["minor"] or 0)


def missing_signature(name: str, position: int) -> Refusal:
    return Refusal(
        "Function call is missing a thought_signature in functionCall parts. Function call "
        f"`{name}`, position {position}."
    )


class GeminiHandler(Handler):
    unknown_field = GEMINI.unknown_field_message

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        path = self.exchange.path
        self.body = normalise(self.body)
        self.server = GEMINI
        self.on_vertex = "/projects/" in path or "/publishers/" in path
        self.serves_caches = self.on_vertex or not re.search(r"/v1/(models|cachedContents)", path)

    @staticmethod
    def error(refusal: Refusal) -> Json:
        status = STATUSES.get(refusal.status, "INTERNAL")
        return {"error": {"code": refusal.status, "message": refusal.message, "status": status}}

    @property
    def version(self) -> tuple[int, int]:
        return gemini_version(self.exchange.model)

    @property
    def minimum(self) -> int:
        return 4096 if self.version >= (3, 0) else 2048

    def check_explicit_caching(self) -> None:
        if self.version >= (4, 0):
            raise Refusal(f"Explicit context caching is not supported for models/{self.exchange.model}.")

    def find_cache(self, name: str) -> GeminiCache:
        self.memory.live_gemini_caches(self.exchange.time)
        cache_id = name.rpartition("/")[2]
        cache = self.memory.gemini_caches.get(cache_id)
        if cache and cache.credential == self.credential:
            if cache.ended is None:
                return cache
            if self.on_vertex and cache.ended == cache.expires:
                raise Refusal(f"Cache content {cache_id} is expired.")
        if self.on_vertex:
            raise Refusal(f"Not found: cached content metadata for {cache_id}.", 404)
        raise Refusal("CachedContent not found (or permission denied)", 403)

    def read_system_and_tools(self, body: Json) -> None:
        for part in as_list(body.get("systemInstruction", {}).get("parts")):
            self._add_part("system", part)
        functions = declared_functions(body)
        built_in = [tool for tool in as_list(body.get("tools")) if "functionDeclarations" not in tool]
        names = require_unique((function["name"] for function in functions), "Duplicate function declaration found: {}")
        for tool in [*functions, *built_in]:
            self.prompt.add("tools", "tool", canonical(tool))

        calling = calling_config(body)  # Assumed to be no part of the implicit prefix.
        allowed = calling.get("allowedFunctionNames") or ()
        if allowed and calling.get("mode", "").upper() not in ("ANY", "VALIDATED"):
            raise Refusal("Please set allowed_function_names only when the mode is ANY or VALIDATED.")
        if not names.issuperset(allowed):
            raise Refusal("allowed_function_names should be a subset of the function_declarations.")

    def read_contents(self, contents: list[Json]) -> None:
        for index, content in enumerate(contents):
            role = content.get("role") or "user"
            parts = as_list(content.get("parts"))
            if role not in ("user", "model", "function"):
                raise Refusal("Please use a valid role: user, model.")
            if not parts:
                raise Refusal(f"GenerateContentRequest.contents[{index}].parts must not be empty.")
            if self.on_vertex and role == "user" and all(part.get("text") == "" for part in parts):
                raise Refusal("Unable to submit request because it must have a text parameter.")
            self.prompt.add("contents", role)
            for part in parts:
                self._add_part("contents", part)

    def _add_part(self, section: str, part: Json) -> None:
        media = part.get("inlineData") or part.get("fileData")
        function = part.get("functionCall") or part.get("functionResponse")
        if "text" in part:
            self.prompt.add(section, bool(part.get("thought")), part["text"])
        elif media:
            self.prompt.add(section, canonical(media), tokens=MEDIA_TOKENS)
        elif function:
            self.prompt.add(section, "function", canonical(function, "parts"))
            for attachment in as_list(function.get("parts")):
                self._add_part(section, attachment)
        elif part.keys() - {"thought", "thoughtSignature"}:
            self.prompt.add(section, "part", canonical(part, "thought", "thoughtSignature"))
        elif "thoughtSignature" not in part:
            raise Refusal("parts.data: required oneof field 'data' must have one initialized field")
