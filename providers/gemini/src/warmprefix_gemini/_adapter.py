"""generateContent, with implicit caching or a managed cachedContent."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, Literal

from pydantic import BaseModel, Field

from warmprefix import Config, Message, PromptCacheHint, Reply, Request, Tool, Verdict
from warmprefix.toolkit import CacheFallback, Memo, Overflow, Report, SdkAdapter, Segment, current_attempt

from ._caching import Split, split_after_prefix, split_at_checkpoint
from ._decoding import decode, has_prompt_details
from ._encoding import NO_CONTENT, calling_config, encode_tool, encode_turn, with_reply_settings
from ._failures import is_gone
from ._manager import FEATURE, GONE, Key, Lease, manager
from ._mending import Mender, calls_out_of_turn, mend_calling_config, mend_tool, wire_name
from ._models import rules_for, storage_price
from ._options import encode_options, with_extra_body
from ._posting import GeminiBody, post
from ._remote import RemoteCache, account, cache_api_version, client_options, is_vertex
from ._routing import customises_only_async
from ._segments import Segmenter
from ._streaming import Collector
from ._wire import Json, user_turn

_RESERVED = ("model", "contents", "system_instruction", "systemInstruction", "cached_content", "cachedContent")
_IMPLICIT_LIFETIME = 300
_IMPLICIT_RETENTION = 24 * 3600
_ONLY_ASYNC = CacheFallback(feature=FEATURE, reason="the client has a custom async transport, and no sync one")
_OVERFLOW = re.compile(r"input token count.*?(?:exceeds the maximum|only supports up to)\D{0,40}(\d+)?", re.I)


@dataclass
class _RequestState:
    """What `attach` chose for one request."""

    prewarm: bool = False
    key: Key | None = None
    """Set where a managed cache was considered."""
    cache: Lease | None = None
    """The cache that the request goes with. Without one it relies on implicit caching."""


def _state() -> _RequestState:
    state = current_attempt().state
    return state if isinstance(state, _RequestState) else _RequestState()


class GeminiAdapter(SdkAdapter):
    """Serves `gemini:MODEL` through a `google.genai.Client`, on the Gemini API or Vertex."""

    name = "gemini"
    environment = ("GOOGLE_", "GEMINI_")
    client_method = "models.generate_content"
    private_options = (
        *SdkAdapter.private_options,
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
    reusable = True

    class Settings(BaseModel, defer_build=True):
        """The `gemini_*` keys of `prompt_cache`."""

        ttl_sec: int = Field(default=600, gt=0, strict=True)
        """How long a managed cache lasts from its creation or last renewal."""
        strategy: Literal["auto", "explicit", "implicit"] = "auto"
        """Whether to use a managed cache where it pays, always, or never."""

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self._settings = self.config.prompt_cache.settings("gemini", self.Settings)
        self._rules = rules_for(model)
        self.min_cache_tokens = self._rules.min_cache_tokens
        self.slack_tokens = self._rules.slack_tokens
        self.max_input_tokens = self._rules.max_input_tokens
        self.cache_read_price = self._rules.read_price
        self._encode_tools = Memo[Tool, Json](lambda _, tool: encode_tool(mend_tool(tool)))
        self._encode_system = Memo[str, Json](lambda _, text: {"text": text})
        self._segmenter = Segmenter(model)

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

    @property
    def notes_in_results(self) -> bool:
        """Always: user text starts a new turn, and only the current turn's thoughts are kept."""
        return True

    def wire_tool_name(self, name: str) -> str:
        """The name as it is if Gemini takes it, and otherwise respelled with a hash."""
        return wire_name(name)

    def expects(self, history: Sequence[Message]) -> Literal["anything", "input", "results"]:
        """From Gemini 3.6, and on unknown models, a request may not end with the model's turn."""
        ends_with_model = bool(history) and history[-1].role == "assistant"
        return "input" if ends_with_model and not self._rules.takes_prefill else "anything"

    def output_support(self, schema: Json, with_tools: bool) -> Literal["none", "prefix", "free"]:
        """Beside tools only from Gemini 3. Nothing confirms that implicit caching survives a change of schema."""
        return "none" if with_tools and not self._rules.takes_schema_with_tools else "prefix"

    def mends(self, request: Request) -> bool:
        """Whether a tool, a message or the tool config goes out otherwise than it was given."""
        calling = calling_config(self._encode_options(request))
        return (
            mend_calling_config(calling) != calling
            or any(mend_tool(tool) is not tool for tool in request.tools)
            or bool(calls_out_of_turn(request.messages))
            or any(self._mender.changes(self.replayable(message)) for message in request.messages)
        )

    @cached_property
    def _mender(self) -> Mender:
        return Mender(self._rules, vertex=is_vertex(self.client))

    # Speaking the protocol.

    def encode_message(self, message: Message) -> list[Json]:
        """One turn, or two where tool results must stand alone."""
        beside = self._mender.may_mix(message)
        return [
            encode_turn(turn, sign_calls=self._rules.needs_signatures, files_beside_results=beside)
            for turn in self._mender.turns(message)
        ]

    def encode(self, request: Request) -> Json:
        """The whole body, which names no cache. Raises `ConfigError` for an option that Gemini does not have."""
        options = self._encode_options(request)
        body = GeminiBody(with_reply_settings(options, request), options.transport, options.sdk_options)
        if request.tools:
            body["tools"] = [{"functionDeclarations": self._encode_tools(request.tools)}, *body.get("tools", ())]

        _, dynamic_system = request.system_blocks
        system = [text for text in (*request.stable_system_blocks, dynamic_system) if text]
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
        return decode(raw, prewarm=_state().prewarm)

    # Caching.

    def segments(self, body: Json) -> list[Segment]:
        """Cut any generateContent body, in either spelling of its fields."""
        return self._segmenter(body)

    def attach(self, body: Json, request: Request, report: Report | None) -> Json | None:
        """Swap the stable part for a managed cache, if the strategy wants one. This may block while one is created.

        A prewarm on a managed cache only creates or renews it, and gives None.
        """
        state = current_attempt().state = _RequestState(prewarm=request.prewarm)
        strategy = self._settings.strategy
        may_cache = strategy == "explicit" or (strategy == "auto" and self._rules.takes_explicit_cache)
        if not may_cache or not request.prompt_cache.enabled:
            return body
        if report is None and self.client is None and not manager.in_use:
            return body  # A preview needs no key.

        client = self.client or self.sdk_client(False)
        key, parts = self._split(body, request, client)
        state.key = key
        if not parts.content or (strategy == "auto" and not self._cache_pays(key, parts, preview=report is None)):
            return body

        transport = getattr(body, "transport", {})
        if report is None or request.plain_text:
            state.cache = manager.find(key)  # A summary is asked for once, so nothing is stored for it.
        elif getattr(body, "may_go_async", True) and customises_only_async(client):
            report(_ONLY_ASYNC)  # Cache calls are sync, and would carry the prompt past the user's route.
        else:
            remote = RemoteCache(client, self.model, parts.content, transport, parts.estimated_tokens)
            state.cache = manager.acquire(key, self._settings.ttl_sec, remote, report, renew=request.prewarm)
        if state.cache is None:
            return body
        if request.prewarm:
            return None
        _, dynamic_system = request.system_blocks
        fields = parts.beside(state.cache.name, body, dynamic_system)
        return GeminiBody(fields, transport | cache_api_version(client), getattr(body, "sdk_options", {}))

    def _split(self, body: Json, request: Request, client: Any) -> tuple[Key, Split]:
        """At the checkpoint, so that tenants share a cache, unless too little comes before it."""
        scope = self.config.prompt_cache.scope
        if request.prompt_cache.shared_prefix_key:
            shared = split_at_checkpoint(body, request, scope)
            key = Key(account(client), self.model, shared.digest)
            if shared.reaches(self.min_cache_tokens) and not manager.was_refused(key):
                return key, shared
        whole = split_after_prefix(body, request, scope)
        return Key(account(client), self.model, whole.digest), whole

    def _cache_pays(self, key: Key, parts: Split, *, preview: bool) -> bool:
        seen = manager.was_seen(key) if preview else manager.see(key, self._settings.ttl_sec)
        reused = seen or manager.find(key) is not None
        return reused and parts.reaches(self.min_cache_tokens) and parts.beats_implicit(manager.implicit_outcomes(key))

    def observe(self, verdict: Verdict) -> None:
        """Count the hits and misses of implicit caching, which the `auto` strategy goes by."""
        state = _state()
        if state.key and state.cache is None and verdict in ("hit", "provider_miss"):
            manager.add_implicit_outcome(state.key, hit=verdict == "hit")

    def reports_cache(self, reply: Reply) -> bool:
        """Also true of a usage report that is whole but for the cached count, which Gemini leaves out on a miss."""
        return reply.usage.cache_observed or has_prompt_details(reply.raw)

    def lifetime(self, hint: PromptCacheHint) -> int:
        """What is left of the request's managed cache, since a read does not renew one; otherwise five minutes."""
        cache = _state().cache
        return cache.seconds_left if cache else _IMPLICIT_LIFETIME

    def longest_retention(self, hint: PromptCacheHint) -> int | None:
        """`gemini_ttl_sec` on a managed cache; otherwise a day, which is the limit that Vertex states."""
        cache = _state().cache
        return max(cache.seconds_left if cache else _IMPLICIT_RETENTION, self._settings.ttl_sec)

    def write_price(self, hint: PromptCacheHint) -> float | None:
        """Plain input: implicit writes have no surcharge, and a managed cache is created at that price."""
        return 1.0

    def renewal_price(self, options: Mapping[str, Any]) -> float | None:
        """On a managed cache, its storage for one more `gemini_ttl_sec`. A read is not known to renew other entries."""
        return storage_price(self.model, self._settings.ttl_sec) if _state().cache else None

    # Errors.

    def recover(self, error: Exception) -> CacheFallback | None:
        """Go without signatures that an error names, or without our cache after any 400 or if it is gone."""
        state = _state()
        key, cache = state.key, state.cache
        state.key = state.cache = None  # A retry goes plain, and says nothing of how implicit caching fares.
        bad_request = getattr(error, "code", None) == 400
        if bad_request and re.search(r"thought.?signature", str(error), re.I):
            return CacheFallback(feature="provider_blocks", reason="refused with 400")
        if key is None or cache is None:
            return None
        gone = is_gone(error)
        if not gone and not bad_request:
            return None
        if gone:
            manager.evict(key, cache.name)
        current_attempt().on_success(partial(manager.back_off, key, gone=gone))
        return GONE if gone else CacheFallback(feature=FEATURE, reason="refused with 400")

    def overflow(self, error: Exception) -> Overflow | None:
        """Recognise the 400 for a prompt that is longer than the window, and read the limit from it."""
        found = _OVERFLOW.search(str(error)) if getattr(error, "code", None) == 400 else None
        if found is None:
            return None
        return Overflow(limit=int(found[1]) if found[1] else None)
