"""The shape of generateContent, whose fields have two spellings, and whose lists of one may be the item alone."""

from datetime import datetime
from typing import Any

from warmprefix import Config, PromptCacheHint
from warmprefix.toolkit import (
    CacheUse,
    ModelProfile,
    ReplyUsage,
    Segment,
    StoredCache,
    System,
    WireFormat,
    find_profile,
    latest_fields,
)

from ._decoding import prompt_usage_of, read_usage
from ._segments import Segmenter
from ._wire import Json, repeated

_DEFAULT_CACHE_SECONDS = 3600


class GenerateContentFormat(WireFormat):
    """The format `gemini`."""

    name = "gemini"
    paths = (r"/(?P<model>[^/]+):(generateContent|streamGenerateContent)$",)
    history_field = "contents"
    system_fields = ("systemInstruction", "system_instruction")
    parts_field = "parts"
    media_fields = ("inlineData", "inline_data", "fileData", "file_data")
    server_history_fields = ("cachedContent", "cached_content")
    unordered_fields = ("required", "functionDeclarations", "function_declarations")
    private_fields = (
        "http_options.extra_body",
        "http_options.headers",
        "http_options.client_args",
        "http_options.async_client_args",
        "tools.mcp_servers.streamable_http_transport.headers",
        "tools.retrieval.external_api.api_auth",
        "tools.retrieval.external_api.auth_config",
        "tools.google_maps.auth_config",
        "tools.parallel_ai_search.api_key",
        "tools.exa_ai_search.api_key",
    )
    refusals = {"provider_blocks": r"thought.?signature"}
    refusal_statuses = (400,)
    stored_cache_path = r"/cachedContents(/[^/]+)?$"

    def __init__(self, model: str, endpoint: str = "", config: Config | None = None, *, seller: str = "") -> None:
        self._seller = seller
        super().__init__(model, endpoint, config)
        self._segmenter = Segmenter(model)

    def find_profile(self) -> ModelProfile:
        return find_profile(self.model, self.config, seller=self._seller, default=find_profile("gemini"))

    @classmethod
    def likeness(cls, body: Json, response: Any) -> int:
        return 6 if "contents" in body else 0

    def split(self, body: Json) -> tuple[System, list[Json]]:
        system, contents = super().split(body)
        return system, repeated(contents)

    def system_messages(self, system: System) -> list[Json]:
        """The field holds a message, or only its text."""
        return [value if isinstance(value, dict) else {"parts": value} for value in system.fields.values()]

    def with_system_messages(self, system: System, messages: list[Json]) -> System:
        return System(dict(zip(system.fields, messages, strict=True)), [])

    def parts(self, message: Json) -> list[Json]:
        return repeated(super().parts(message))

    def is_reply(self, message: Json) -> bool:
        return message.get("role") in ("model", "assistant")

    def segments(self, body: Json) -> list[Segment]:
        return self._segmenter(body)

    def lifetime(self, hint: PromptCacheHint) -> int:
        """What is left of the request's stored cache, since a read does not renew one. Otherwise five minutes."""
        return super().lifetime(hint) if hint.stored_seconds is None else hint.stored_seconds

    def cache_use(self, body: Json, segments: list[Segment]) -> CacheUse:
        name = body.get("cachedContent") or body.get("cached_content") or ""
        return CacheUse(self.lifetime(PromptCacheHint()), stored_cache=_last_part(name))

    # Notes.

    def with_notes(self, history: list[Json], notes: list[str], refused: frozenset[str]) -> list[Json]:
        """Always inside a result: user text starts a new turn, and only the current turn's thoughts are kept."""
        message = history[-1]
        *parts, last = self.parts(message)
        for name in ("functionResponse", "function_response"):
            if last.get(name):
                response = _response_with_note(last[name].get("response") or {}, "\n\n".join(notes))
                return [message | {"parts": [*parts, last | {name: last[name] | {"response": response}}]}]
        return super().with_notes(history, notes, refused)

    # Replies.

    def read_usage(self, events: list[Json]) -> ReplyUsage:
        counts = latest_fields(events, "usageMetadata")
        return ReplyUsage(read_usage(counts), prompt_usage=prompt_usage_of({"usageMetadata": counts}))

    def is_cut(self, events: list[Json]) -> bool:
        candidates = [candidate for event in events for candidate in event.get("candidates") or ()]
        has_begun = any("content" in candidate for candidate in candidates)
        return has_begun and not any(candidate.get("finishReason") for candidate in candidates)

    @classmethod
    def read_stored_cache(cls, method: str, path: str, body: Json, reply: Json) -> StoredCache | None:
        if method not in ("POST", "PATCH", "DELETE"):
            return None
        created_tokens = (reply.get("usageMetadata") or {}).get("totalTokenCount", 0)
        return StoredCache(
            name=_last_part(reply.get("name") or path),
            model=_last_part(reply.get("model") or body.get("model") or ""),
            lifetime=_stored_lifetime(method, body, reply),
            created_tokens=created_tokens if method == "POST" else 0,
        )


def _stored_lifetime(method: str, body: Json, reply: Json) -> float:
    if body.get("ttl"):
        return float(body["ttl"].removesuffix("s"))
    if reply.get("expireTime") and reply.get("updateTime"):
        expires = datetime.fromisoformat(reply["expireTime"])
        updated = datetime.fromisoformat(reply["updateTime"])
        return (expires - updated).total_seconds()
    return 0 if method == "DELETE" else _DEFAULT_CACHE_SECONDS


def _last_part(name: str) -> str:
    """Caches and models are named by a full path in some places, and by its last part in others."""
    return name.rpartition("/")[2]


def _response_with_note(response: Json, note: str) -> Json:
    """Where a response has `output` or `error`, the API takes only those for the result."""
    for name in ("output", "error"):
        if name in response:
            value = response[name]
            return response | {name: f"{value}\n\n{note}" if isinstance(value, str) else [value, note]}
    return response | {"warmprefix_note": note}
