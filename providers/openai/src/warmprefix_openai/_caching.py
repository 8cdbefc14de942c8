"""How one model caches behind these APIs: its lifetimes, the request's cache fields, and which marker it takes."""

import hashlib
from collections.abc import Mapping
from typing import Any

from warmprefix import Config, PromptCacheHint, Request
from warmprefix.toolkit import CacheTerms, ModelProfile

from ._dialects import Dialect
from ._json import Json, body_fields
from ._settings import Settings

SECONDS = {"5m": 300, "in_memory": 300, "30m": 1800, "1h": 3600, "12h": 43200, "24h": 86400}
MAX_BREAKPOINTS = 3  # The automatic breakpoint is the fourth.

_MAX_CACHE_CONTROLS = 4
_MAX_KEY_LENGTH = 64
_THINKING_OPTIONS = ("thinking", "reasoning", "reasoning_effort")


class Caching:
    def __init__(self, profile: ModelProfile, config: Config, dialect: Dialect, *, on_chat: bool) -> None:
        self.settings = config.prompt_cache.settings("openai", Settings)
        self.takes_breakpoints = profile.caching == "breakpoints"
        self.takes_cache_control = on_chat and profile.maker in ("anthropic", "alibaba")
        """Claude and Qwen do, on Chat Completions."""
        self._profile = profile
        self._cache = config.prompt_cache
        self._has_chosen_ttl = config.cache_ttl_override is not None
        self._dialect = dialect
        self._on_chat = on_chat
        self._is_claude = profile.maker == "anthropic"
        self._lasts_12_hours = self.takes_breakpoints and self.settings.retention == "12h"

    # Lifetimes and prices.

    def lifetime(self, hint: PromptCacheHint) -> int:
        if self._is_claude:
            wanted = self._anthropic_setting("ttl", default="1h" if hint.ttl_seconds > SECONDS["5m"] else "5m")
            return SECONDS["1h" if wanted == "1h" and "ttl" not in hint.refused else "5m"]
        if self._lasts_12_hours:
            return SECONDS["12h"]
        if self.settings.retention == "24h" and not self.takes_breakpoints:
            return SECONDS["24h"]
        lifetimes = self._profile.lifetimes
        return lifetimes[0].seconds if lifetimes else SECONDS["5m"]

    def cache_control_lifetimes(self, hint: PromptCacheHint) -> tuple[int, ...]:
        """Those that a marker may have: all of Claude's, unless the user has chosen or the server has refused."""
        is_open = not (self._anthropic_setting("ttl", default=None) or self._has_chosen_ttl or "ttl" in hint.refused)
        if self._is_claude and is_open:
            return tuple(lifetime.seconds for lifetime in self._profile.lifetimes)
        return (self.lifetime(hint),)

    def terms(self, hint: PromptCacheHint, options: Mapping[str, Any]) -> CacheTerms:
        """Known for OpenAI's models, and where a `cache_control` marker says what is written."""
        profile = self._profile
        entry = profile.lifetime(self.lifetime(hint))
        if self.has_cache_control(hint):
            # A gateway may turn these options into a thinking budget, which a ping would have to pay.
            fields = body_fields(options)
            may_think = any(fields.get(name) for name in _THINKING_OPTIONS)
            return CacheTerms(entry.write_price, None if may_think else profile.read_price, entry.longest)
        if profile.maker != "openai":
            return CacheTerms()
        is_in_memory = self._retention(hint) == "in_memory"
        return CacheTerms(entry.write_price, profile.read_price, entry.longest if is_in_memory else SECONDS["24h"])

    def _anthropic_setting(self, name: str, default: Any) -> Any:
        """Claude behind a gateway follows the `anthropic_*` keys, whether or not that package is installed."""
        value = (self._cache.model_extra or {}).get(f"anthropic_{name}")
        return default if value is None else value

    # Cache fields. What the user's options say is kept.

    def _retention(self, hint: PromptCacheHint) -> str | None:
        if "prompt_cache_retention" in hint.refused:
            return None
        if self.settings.retention in ("in_memory", "24h"):
            return self.settings.retention
        takes_in_memory = self._dialect.first_party and self.lifetime(hint) == SECONDS["in_memory"]
        return "in_memory" if takes_in_memory else None

    def add_fields(self, body: Json, request: Request, **cache_options: Any) -> None:
        hint = request.prompt_cache
        self.add_salt(body, hint.refused)
        if not hint.enabled:
            return
        is_repeated_whole = hint.current_end > 0 and hint.current_end >= len(request.messages)
        if self.has_breakpoints(hint) and not is_repeated_whole:
            cache_options["mode"] = "explicit"  # The automatic breakpoint would bill a tail that nobody reads.
        if self._lasts_12_hours and not self._on_chat:
            cache_options["ttl"] = "12h"

        self.add_routing_key(body, hint)
        if retention := self._retention(hint):
            body.setdefault("prompt_cache_retention", retention)
        if cache_options and "prompt_cache_options" not in hint.refused:
            body["prompt_cache_options"] = cache_options | body.get("prompt_cache_options", {})

    def add_configured_retention(self, body: Json, refused: frozenset[str]) -> None:
        """Somebody else's body keeps the server's own retention, unless the configuration names one."""
        if self.settings.retention in ("in_memory", "24h") and "prompt_cache_retention" not in refused:
            body.setdefault("prompt_cache_retention", self.settings.retention)

    def add_salt(self, body: Json, refused: frozenset[str]) -> None:
        """Even with caching off, since the server caches anyway."""
        if self._cache.scope and self._dialect.takes_salt and "cache_salt" not in refused:
            body.setdefault("cache_salt", _sha256(f"salt:{self._cache.scope}"))

    def add_routing_key(self, body: Json, hint: PromptCacheHint) -> None:
        cache = self._cache
        # Conversations that share a prefix must meet on one machine, so a checkpoint's key leaves out the rest.
        key = cache.key or hint.shared_prefix_key or hint.stable_prefix_key
        if cache.key and cache.scope:
            key = _sha256(f"{len(cache.scope)}:{cache.scope}{cache.key}")
        elif len(key) > _MAX_KEY_LENGTH:
            key = _sha256(key)
        if key and "prompt_cache_key" not in hint.refused:
            body.setdefault("prompt_cache_key", key)

    # Markers.

    def has_breakpoints(self, hint: PromptCacheHint) -> bool:
        return self.takes_breakpoints and "prompt_cache_breakpoint" not in hint.refused

    def has_cache_control(self, hint: PromptCacheHint) -> bool:
        return self.takes_cache_control and "cache_control" not in hint.refused

    def marker(self, hint: PromptCacheHint) -> Json | None:
        if hint.enabled and self.has_cache_control(hint):
            return cache_control(one_hour=self.lifetime(hint) == SECONDS["1h"])
        if not hint.enabled or not self.has_breakpoints(hint):
            return None
        marker = {"mode": "explicit"}
        if self._lasts_12_hours and self._on_chat:  # Chat refuses it as the request's lifetime.
            marker["ttl"] = "12h"
        return {"prompt_cache_breakpoint": marker}

    @property
    def marker_budget(self) -> int:
        if self._is_claude:
            return int(self._anthropic_setting("max_markers", default=_MAX_CACHE_CONTROLS))
        return _MAX_CACHE_CONTROLS if self.takes_cache_control else MAX_BREAKPOINTS


def cache_control(one_hour: bool) -> Json:
    return {"cache_control": {"type": "ephemeral", "ttl": "1h"} if one_hour else {"type": "ephemeral"}}


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
