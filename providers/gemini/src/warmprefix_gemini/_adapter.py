"""generateContent, with implicit caching or a managed cachedContent."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any, Literal

from pydantic import BaseModel

from warmprefix import Config, Message, PromptCacheHint, Reply, Request, Tool, Verdict
from warmprefix.toolkit import Abilities, Attempt, CacheFallback, CacheTerms, Memo, SdkAdapter, http_status

from ._caching import Split, split_after_prefix, split_at_checkpoint
from ._decoding import decode
from ._encoding import NO_CONTENT, encode_tool, encode_turn, with_reply_settings
from ._failures import DAY, HOUR, is_gone
from ._format import GenerateContentFormat
from ._manager import FEATURE, GONE, Key, Lease, manager
from ._mending import Mender, calls_out_of_turn, mend_tool, wire_name
from ._options import encode_options, with_extra_body
from ._posting import GeminiBody, post
from ._remote import RemoteCache, account, cache_api_version, client_options, is_vertex
from ._routing import customises_only_async
from ._settings import Settings
from ._streaming import Collector
from ._wire import Json, user_turn

_RESERVED = ("model", "contents", "system_instruction", "systemInstruction", "cached_content", "cachedContent")
_ONLY_ASYNC = CacheFallback(feature=FEATURE, reason="the client has a custom async transport, and no sync one")
_REFUSED = CacheFallback(feature=FEATURE, reason="refused with 400", is_lasting=False)


class GeminiAdapter(SdkAdapter):
    """Serves `gemini:MODEL` through a `google.genai.Client`, on the Gemini API or Vertex."""

    name = "gemini"
    environment = ("GOOGLE_", "GEMINI_")
    client_method = "models.generate_content"
    Settings = Settings

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self._settings = self.config.prompt_cache.settings("gemini", Settings)
        self._encode_tools = Memo[Tool, Json](lambda _, tool: encode_tool(mend_tool(tool)))
        self._encode_system = Memo[str, Json](lambda _, text: {"text": text})

    @cached_property
    def wire_format(self) -> GenerateContentFormat:
        """The format `gemini`."""
        seller = "vertex" if is_vertex(self.client) else "gemini-api"
        return GenerateContentFormat(self.model, config=self.config, seller=seller)

    # The client.

    @staticmethod
    def new_client(asynchronous: bool) -> Any:
        """A client that the environment configures. It has both a sync and an async side."""
        from google import genai

        return genai.Client()

    def sdk_client(self, asynchronous: bool) -> Any:
        """The sync or the async side of the user's client, or else of the default one."""
        client = self.client if hasattr(self.client, "aio") else super().sdk_client(asynchronous)
        return getattr(client, "aio", client) if asynchronous else client

    @property
    def endpoint(self) -> str:
        """The base URL of the user's client, or "" for the default one."""
        return str(client_options(self.client).base_url) if self.client else ""

    @property
    def identity(self) -> str:
        """`gemini` or `gemini-vertex`: the two platforms refuse each other's signatures."""
        return "gemini-vertex" if is_vertex(self.client) else "gemini"

    @property
    def cache_owner(self) -> Hashable:
        """Equal for the same endpoint, project, location and credential."""
        return self.identity, account(self.client) if self.client else ""

    # What the API takes.

    def abilities(self, refused: frozenset[str], options: Mapping[str, Any]) -> Abilities:
        """Notes go in results: user text starts a new turn, and only the current turn's thoughts are kept."""
        return Abilities(notes_in_results=True)

    def wire_tool_name(self, name: str) -> str:
        """The name as it is if Gemini takes it, and otherwise respelled with a hash."""
        return wire_name(name)

    def expects(self, history: Sequence[Message]) -> Literal["anything", "input", "results"]:
        """From Gemini 3.6, and on unknown models, a request may not end with the model's turn."""
        ends_with_model = bool(history) and history[-1].role == "assistant"
        return "input" if ends_with_model and not self.profile.takes_prefill else "anything"

    def output_support(self, schema: Json, with_tools: bool) -> Literal["none", "prefix", "free"]:
        """Beside tools only from Gemini 3. Nothing confirms that implicit caching survives a change of schema."""
        return "none" if with_tools and not self.profile.takes_schema_with_tools else "prefix"

    @cached_property
    def _mender(self) -> Mender:
        return Mender(self.profile, vertex=is_vertex(self.client))

    # Speaking the protocol.

    def encode_message(self, message: Message) -> list[Json]:
        """One turn, or two where tool results must stand alone."""
        beside = self._mender.may_mix(message)
        return [
            encode_turn(turn, sign_calls=self.profile.needs_signatures, files_beside_results=beside)
            for turn in self._mender.turns(message)
        ]

    def encode(self, request: Request) -> Json:
        """The whole body, which names no cache. Raises `ConfigError` for an option that Gemini does not have."""
        options = self._encode_options(request)
        body = GeminiBody(with_reply_settings(options, request), options.transport, options.sdk_options)
        if request.tools:
            body["tools"] = [{"functionDeclarations": self._encode_tools(request.tools)}, *body.get("tools", ())]

        system = request.system_parts
        if system:
            body["systemInstruction"] = {"parts": self._encode_system(system)}

        turns = self.encode_messages(request.messages)
        for position in calls_out_of_turn(request.messages):
            turns[position] = [user_turn(NO_CONTENT), *turns[position]]
        body["contents"] = list(chain.from_iterable(turns))
        return body

    def _encode_options(self, request: Request) -> GeminiBody:
        options, outside = self.split_options(request, ("http_options",), _RESERVED)
        given = outside.get("http_options", {})
        http_options = given.model_dump(exclude_none=True) if isinstance(given, BaseModel) else dict(given)
        # As in the SDK, a request's extra_body takes the place of the client's.
        extra_body = http_options.pop("extra_body", None)
        if extra_body is None and self.client:
            extra_body = client_options(self.client).extra_body
        sdk_options = {name: value for name, value in options.items() if name == "automatic_continuation"}
        return GeminiBody(with_extra_body(encode_options(options), extra_body or {}), http_options, sdk_options)

    def http_clients(self, client: Any) -> list[Any]:
        """The sync one and the async one."""
        api_client = getattr(client, "_api_client", None)
        return [getattr(api_client, name, None) for name in ("_httpx_client", "_async_httpx_client")]

    def post(self, client: Any, body: Json, stream: bool) -> Any:
        """Call `generate_content` or `generate_content_stream`, with the body as `extra_body`."""
        return post(client, self.model, body, stream)

    def collector(self) -> Collector:
        """A collector that tells of text, thinking and calls."""
        return Collector()

    def decode(self, raw: Any) -> Reply:
        """Read the first candidate of the SDK's response, or of its JSON. Raises `ReplyError` for a failure."""
        return decode(raw)

    # Caching.

    def attach(self, body: Json, request: Request, attempt: Attempt) -> Json | None:
        """Swap the stable part for a managed cache, if the strategy wants one. This may block while one is created.

        A prewarm on a managed cache only creates or renews it, and gives None.
        """
        strategy = self._settings.strategy
        may_cache = strategy == "explicit" or (strategy == "auto" and self.profile.takes_stored_cache)
        if not may_cache or not request.prompt_cache.enabled:
            return body
        is_preview = attempt.report is None
        if is_preview and self.client is None and not manager.in_use:
            return body  # A preview needs no key.

        client = self.client or self.sdk_client(False)
        key, parts = self._split(body, request, client)
        is_wanted = parts.content and (strategy == "explicit" or self._cache_pays(key, parts, preview=is_preview))
        cache = self._cache_for(key, parts, client, body, request, attempt) if is_wanted else None
        if cache is None:
            attempt.observe = partial(_count_implicit_outcome, key)
            return body

        attempt.stored_seconds = cache.seconds_left
        attempt.recover = partial(self._go_without, key, cache, attempt)
        if request.prewarm:
            return None
        transport = getattr(body, "transport", {}) | cache_api_version(client)
        return GeminiBody(parts.beside(cache.name, body), transport, getattr(body, "sdk_options", {}))

    def _cache_for(
        self, key: Key, parts: Split, client: Any, body: Json, request: Request, attempt: Attempt
    ) -> Lease | None:
        if attempt.report is None or request.plain_text:
            return manager.find(key)  # A summary is asked for once, so nothing is stored for it.
        if getattr(body, "may_go_async", True) and customises_only_async(client):
            attempt.report(_ONLY_ASYNC)  # Cache calls are sync, and would carry the prompt past the user's route.
            return None
        remote = RemoteCache(client, self.model, parts.content, getattr(body, "transport", {}), parts.estimated_tokens)
        return manager.acquire(key, self._settings.ttl_sec, remote, attempt.report, renew=request.prewarm)

    def _split(self, body: Json, request: Request, client: Any) -> tuple[Key, Split]:
        """At the checkpoint, so that tenants share a cache, unless too little comes before it."""
        scope = self.config.prompt_cache.scope
        if request.prompt_cache.shared_prefix_key:
            shared = split_at_checkpoint(body, request, scope)
            key = Key(account(client), self.model, shared.digest)
            if shared.reaches(self.profile.min_cache_tokens) and not manager.was_refused(key):
                return key, shared
        whole = split_after_prefix(body, request, scope)
        return Key(account(client), self.model, whole.digest), whole

    def _cache_pays(self, key: Key, parts: Split, *, preview: bool) -> bool:
        seen = manager.was_seen(key) if preview else manager.see(key, self._settings.ttl_sec)
        reused = seen or manager.find(key) is not None
        return (
            reused
            and parts.reaches(self.profile.min_cache_tokens)
            and parts.beats_implicit(manager.implicit_outcomes(key))
        )

    def _go_without(self, key: Key, cache: Lease, attempt: Attempt, error: Exception) -> CacheFallback | None:
        """If the cache is gone, or after any 400 that names nothing else."""
        gone = is_gone(error)
        if self.recover(error) or not (gone or http_status(error) == 400):
            return None
        if gone:
            manager.evict(key, cache.name)
        attempt.on_success(partial(manager.back_off, key, gone=gone))
        return GONE if gone else _REFUSED

    def cache_terms(self, hint: PromptCacheHint, options: Mapping[str, Any]) -> CacheTerms:
        """Writes cost plain input. Only a managed cache is known to be renewed, at the price of its storage."""
        seconds = self._settings.ttl_sec
        if hint.stored_seconds is None:
            return CacheTerms(write_price=1.0, longest_retention=max(DAY, seconds))  # Vertex states a day.
        hourly = self.profile.storage_price
        return CacheTerms(1.0, hourly and hourly * seconds / HOUR, max(hint.stored_seconds, seconds))


def _count_implicit_outcome(key: Key, verdict: Verdict) -> None:
    """The `auto` strategy goes by these."""
    if verdict in ("hit", "provider_miss"):
        manager.add_implicit_outcome(key, hit=verdict == "hit")
