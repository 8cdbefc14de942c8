"""Gemini cachedContents: create, get, list, update and delete."""

import re
from datetime import UTC, datetime

from .api import Refusal
from .gemini_common import Gemini, normalise, repeated
from .records import GeminiCache, Json


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Caches(Gemini):
    name = "gemini.caches"

    def accept(self) -> None:
        self.body, self.generates = normalise(self.body), False
        if not self.serves_caches:
            raise Refusal("cachedContents is not found for API version v1.", 404)
        now, name = self.exchange.time, self.exchange.path.rpartition("/cachedContents")[2]
        match self.exchange.method, bool(name):
            case "POST", False:
                self.result = self._describe(self._create())
            case "GET", False:
                mine = [c for c in self.state.live_caches(now) if c.credential == self.credential]
                self.result = {"cachedContents": [self._describe(cache) for cache in mine]} if mine else {}
            case "GET", True:
                self.result = self._describe(self.find_cache(name))
            case "PATCH", True:
                cache = self.find_cache(name)
                if not self.body.keys() & {"ttl", "expireTime"}:
                    raise Refusal("Only the expiration of a CachedContent can be updated.")
                cache.expires, cache.updated = self._expiry(), now
                self.result = self._describe(cache)
            case "DELETE", True:
                self.find_cache(name).ended = now
                self.result = {}
            case _:
                raise Refusal("Method not found.", 404)

    def reply(self) -> Json:
        return self.result

    def _create(self) -> GeminiCache:
        body, now = self.body, self.exchange.time
        model = self.exchange.model = body["model"].rpartition("/")[2]
        self.check_explicit_caching()
        if len(body.get("displayName", "")) > 128:
            raise Refusal("display_name must be at most 128 characters.")
        self.read_head(body)
        self.read_contents(repeated(body.get("contents")))
        if (tokens := self.prompt.end.tokens) < self.minimum:
            raise Refusal(
                f"The cached content is of {tokens} tokens. The minimum token count to start caching is {self.minimum}."
                if self.vertex
                else f"Cached content is too small. total_token_count={tokens}, min_total_token_count={self.minimum}"
            )
        parent = re.search(r"projects/[^/]+/locations/[^/]+/", self.exchange.path)
        cache_id = self.new_id("")
        name = f"{parent[0] if parent else ''}cachedContents/{cache_id}"
        cache = GeminiCache(name, model, tokens, now, now, self._expiry(), self.credential, body)
        self.state.caches[cache_id] = cache
        return cache

    def _expiry(self) -> float:
        now = self.exchange.time
        if "expireTime" in self.body:
            expires = datetime.fromisoformat(self.body["expireTime"]).timestamp()
        elif found := re.fullmatch(r"(\d+(?:\.\d{1,9})?)s", self.body.get("ttl", "3600s")):
            expires = now + float(found[1])
        else:
            raise Refusal("Invalid value at 'cached_content.ttl': a duration is seconds and must end with 's'.")
        if expires <= now:
            raise Refusal("The expiration of a CachedContent must be in the future.")
        return expires

    def _describe(self, cache: GeminiCache) -> Json:
        return {
            "name": cache.name,
            "model": cache.body["model"],
            "displayName": cache.body.get("displayName", ""),
            "createTime": timestamp(cache.created),
            "updateTime": timestamp(cache.updated),
            "expireTime": timestamp(cache.expires),
            "usageMetadata": {"totalTokenCount": cache.tokens},
        }
