"""generateContent, with implicit caching or a managed cachedContent."""

import hashlib
import json
import os
from itertools import chain
from typing import Any, Literal

from pydantic import BaseModel, Field

from warmprefix import Config, Message, PromptCacheHint, Reply, Request, Tool, Verdict
from warmprefix.toolkit import Body, CacheFallback, Memo, Report, SdkAdapter, Segment

from .cutting import Cutter
from .decoding import Collector, as_json, decode
from .encoding import Json, encode_message, encode_options, encode_tool
from .manager import Key, is_gone, manager
from .models import rules_for
from .remote import RemoteCache, account, api_client, cache_version

_CACHED_FIELDS = ("systemInstruction", "tools", "toolConfig")
_RESERVED = (
    "model",
    "contents",
    "system_instruction",
    "systemInstruction",
    "cached_content",
    "cachedContent",
)
_IMPLICIT_LIFETIME = 300
_BYTES_PER_TOKEN = 4
_IMPLICIT_TRUST = 0.98  # The chance of an implicit hit that `auto` assumes until it has seen some tries.


class GeminiAdapter(SdkAdapter):
    name = "gemini"
    environment = ("GOOGLE_", "GEMINI_")

    class Settings(BaseModel, defer_build=True):
        ttl_sec: int = Field(default=600, gt=0, strict=True)
        strategy: Literal["auto", "explicit", "implicit"] = "auto"

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self._settings = self.config.prompt_cache.settings("gemini", self.Settings)
        self._rules = rules_for(model)
        self.min_cache_tokens, self.slack_tokens = self._rules.minimum, self._rules.slack
        self._tools = Memo[Tool, Json](lambda _, tool: encode_tool(tool))
        self._system = Memo[str, Json](lambda _, text: {"text": text})
        self._cut = Cutter(model)
        self._on_cache = False
        self._last_cache: tuple[Key, str] | None = None
        self._trying_implicit: Key | None = None

    @property
    def endpoint(self) -> str:
        return str(api_client(self.client)._http_options.base_url) if self.client else ""

    @property
    def identity(self) -> str:
        """The Gemini API and Vertex refuse each other's signatures."""
        if self.client:
            return "gemini-vertex" if api_client(self.client).vertexai else "gemini"
        switches = (os.environ.get(f"GOOGLE_GENAI_USE_{name}", "") for name in ("VERTEXAI", "ENTERPRISE"))
        return "gemini-vertex" if any(switch.lower() in ("1", "true") for switch in switches) else "gemini"

    @property
    def notes_in_results(self) -> bool:
        return True  # User text starts a new turn, and only the current turn's thoughts are kept.

    def lifetime(self, hint: PromptCacheHint) -> int:
        return self._settings.ttl_sec if self._on_cache else _IMPLICIT_LIFETIME

    def encode_message(self, message: Message) -> list[Json]:
        return [encode_message(message, self._rules.needs_signatures)]

    def encode(self, request: Request) -> Json:
        options, transport = self.split_options(request, ("http_options",), _RESERVED)
        http_options = transport.get("http_options", {})
        if isinstance(http_options, BaseModel):
            http_options = http_options.model_dump(exclude_none=True)
        http_options = dict(http_options)
        body = Body(encode_options(options) | (http_options.pop("extra_body", None) or {}), http_options)
        if request.tools:
            body["tools"] = [{"functionDeclarations": self._tools(request.tools)}, *body.get("tools", ())]
        if system := self._system([text for text in request.system_blocks if text]):
            body["systemInstruction"] = {"parts": system}
        body["contents"] = list(chain.from_iterable(self.encode_messages(request.messages)))
        if request.prewarm:
            body["generationConfig"] = body["generationConfig"] | {"maxOutputTokens": 1}
        return body

    def segments(self, body: Json) -> list[Segment]:
        return self._cut(body)

    def attach(self, body: Json, request: Request, report: Report | None) -> Json | None:
        hint, strategy = request.prompt_cache, self._settings.strategy
        if not hint.enabled or strategy == "implicit" or (strategy == "auto" and not self._rules.explicit):
            return body
        if report is None and self.client is None and not manager.in_use:
            return body  # A preview needs no key.
        client = self.client or self.sdk_client(False)
        stable_text, dynamic_text = request.system_blocks
        content: Json = {name: body[name] for name in ("tools", "toolConfig") if name in body}
        content |= {"systemInstruction": {"parts": [{"text": stable_text}]}} if stable_text else {}
        content |= {"contents": body["contents"][: hint.stable_end]} if hint.stable_end else {}
        encoded = json.dumps([self.config.prompt_cache.scope, content], ensure_ascii=False).encode()
        key = Key(account(client), self.model, hashlib.sha256(encoded).hexdigest())

        name, ttl = None, self._settings.ttl_sec
        if content and (strategy == "explicit" or self._pays(key, len(encoded), body, request, report is None)):
            remote = RemoteCache(client, self.model, content, getattr(body, "transport", {}))
            name = manager.acquire(key, ttl, remote, report) if report else manager.live_name(key)
        if report:
            self._last_cache = (key, name) if name else self._last_cache
            self._trying_implicit, self._on_cache = None if name else key, name is not None
        if name is None:
            return body
        if request.prewarm:
            return None
        # Beside a cache there can be no system instruction.
        dynamic = [{"role": "user", "parts": [{"text": dynamic_text}]}] if dynamic_text else []
        fields = {field: value for field, value in body.items() if field not in _CACHED_FIELDS}
        fields |= {"cachedContent": name, "contents": dynamic + body["contents"][hint.stable_end :]}
        return Body(fields, getattr(body, "transport", {}) | cache_version(client))

    def _pays(self, key: Key, prefix_size: int, body: Json, request: Request, preview: bool) -> bool:
        """A cache saves on the prefix for certain. Implicit caching saves on the history too, when it hits."""
        seen = manager.seen_before(key, self._settings.ttl_sec, remember=not preview)
        if prefix_size < self._rules.minimum * _BYTES_PER_TOKEN or not (seen or manager.live_name(key)):
            return False
        hits, tries = manager.implicit_outcomes(key)
        chance = (hits + _IMPLICIT_TRUST) / (tries + 1)
        room = prefix_size * (1 - chance) / chance
        for content in body["contents"][request.prompt_cache.stable_end : -1]:
            if (room := room - len(json.dumps(content, ensure_ascii=False))) < 0:
                return False
        return True

    def observe(self, verdict: Verdict) -> None:
        if self._trying_implicit and verdict in ("hit", "provider_miss"):
            manager.implicit_outcomes(self._trying_implicit, verdict == "hit")

    def recover(self, error: Exception) -> CacheFallback | None:
        if self._last_cache is None or not is_gone(error):
            return None
        manager.evict(*self._last_cache)
        return CacheFallback(feature="cached_content", reason="the cache is gone")

    def reports_cache(self, reply: Reply) -> bool:
        """On a miss Gemini leaves the count out, even from a usage report that is otherwise whole."""
        usage = {} if reply.usage.cache_observed or reply.raw is None else as_json(reply.raw).get("usageMetadata")
        return reply.usage.cache_observed or "promptTokensDetails" in (usage or {})

    @staticmethod
    def new_client(asynchronous: bool) -> Any:
        from google import genai

        return genai.Client()

    def sdk_client(self, asynchronous: bool) -> Any:
        """One client has both sides."""
        if self.client is not None and hasattr(self.client, "aio"):
            return self.client.aio if asynchronous else self.client
        client = super().sdk_client(asynchronous)
        return getattr(client, "aio", client) if asynchronous else client

    def post(self, client: Any, body: Json, stream: bool) -> Any:
        # As extra_body the history skips the SDK's conversion, which costs ten times the rest of the call.
        config = {
            "http_options": getattr(body, "transport", {}) | {"extra_body": body},
            "automatic_function_calling": {"disable": True},
        }
        generate = client.models.generate_content_stream if stream else client.models.generate_content
        return generate(model=self.model, contents=".", config=config)

    def collector(self) -> Collector:
        return Collector()

    def decode(self, raw: Any) -> Reply:
        return decode(raw)
