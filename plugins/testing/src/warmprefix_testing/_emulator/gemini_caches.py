"""Gemini cachedContents: create, get, list, update and delete."""

import re
from datetime import UTC, datetime

from . import gemini_strict
from .gemini_common import GeminiHandler, as_list
from .handler import Context
from .records import GeminiCache, Json
from .refusal import Refusal

MAX_DISPLAY_NAME = 128
FLASH_2_5_MINIMUM = 1024


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def describe(cache: GeminiCache) -> Json:
    return {
        "name": cache.name,
        "model": cache.body["model"],
        "displayName": cache.body.get("displayName", ""),
        "createTime": timestamp(cache.created),
        "updateTime": timestamp(cache.updated),
        "expireTime": timestamp(cache.expires),
        "usageMetadata": {"totalTokenCount": cache.tokens},
    }


class CachedContents(GeminiHandler):
    name = "gemini.caches"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.generates = False
        self._result: Json = {}

    def accept(self) -> None:
        """Carry the request out. It counts no tokens: a cache is billed from its own record."""
        if not self.serves_caches:
            raise Refusal("cachedContents is not found for API version v1.", 404)
        name = self.exchange.path.rpartition("/cachedContents")[2]
        match self.exchange.method:
            case "POST" if not name:
                self._result = describe(self._create())
            case "GET" if not name:
                self._result = self._list()
            case "GET":
                self._result = describe(self.find_cache(name))
            case "PATCH" if name:
                self._result = describe(self._update(name))
            case "DELETE" if name:
                self.find_cache(name).ended = self.exchange.time
            case _:
                raise Refusal("Method not found.", 404)

    def reply(self) -> Json:
        return self._result

    def _create(self) -> GeminiCache:
        body, now = self.body, self.exchange.time
        self.exchange.model = body["model"].rpartition("/")[2]
        self.check_explicit_caching()
        if len(body.get("displayName", "")) > MAX_DISPLAY_NAME:
            raise Refusal(f"display_name must be at most {MAX_DISPLAY_NAME} characters.")
        contents = as_list(body.get("contents"))
        self.read_system_and_tools(body)
        self.read_contents(contents)
        if self.settings.strict:
            gemini_strict.check_tools(body)
            gemini_strict.check_contents(contents, self.version)
        tokens = self.prompt.end.tokens
        self._check_size(tokens)

        parent = re.search(r"projects/[^/]+/locations/[^/]+/", self.exchange.path)
        cache_id = self.new_id("")
        name = f"{parent[0] if parent else ''}cachedContents/{cache_id}"
        cache = GeminiCache(name, self.exchange.model, tokens, now, now, self._expiry(), self.credential, body)
        self.memory.gemini_caches[cache_id] = cache
        return cache

    def _check_size(self, tokens: int) -> None:
        minimum = FLASH_2_5_MINIMUM if "gemini-2.5-flash" in self.exchange.model else self.minimum
        if tokens >= minimum:
            return
        if self.on_vertex:
            raise Refusal(
                f"The cached content is of {tokens} tokens. The minimum token count to start caching is {minimum}."
            )
        raise Refusal(f"Cached content is too small. total_token_count={tokens}, min_total_token_count={minimum}")

    def _list(self) -> Json:
        live = self.memory.live_gemini_caches(self.exchange.time)
        own = [describe(cache) for cache in live if cache.credential == self.credential]
        return {"cachedContents": own} if own else {}

    def _update(self, name: str) -> GeminiCache:
        cache = self.find_cache(name)
        if not self.body.keys() & {"ttl", "expireTime"}:
            raise Refusal("Only the expiration of a CachedContent can be updated.")
        cache.expires = self._expiry()
        cache.updated = self.exchange.time
        return cache

    def _expiry(self) -> float:
        now = self.exchange.time
        duration = re.fullmatch(r"(\d+(?:\.\d{1,9})?)s", self.body.get("ttl", "3600s"))
        if "expireTime" in self.body:
            expires = datetime.fromisoformat(self.body["expireTime"]).timestamp()
        elif duration:
            expires = now + float(duration[1])
        else:
            raise Refusal("Invalid value at 'cached_content.ttl': a duration is seconds and must end with 's'.")
        if expires <= now:
            raise Refusal("The expiration of a CachedContent must be in the future.")
        return expires
