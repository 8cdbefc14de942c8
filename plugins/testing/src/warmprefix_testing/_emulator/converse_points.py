"""The cache points of one Converse request: where they may be, and what they read and write."""

from .converse_models import NOVA, Model
from .handler import Handler
from .prompt import Prefix, Prompt
from .records import Json
from .refusal import Refusal
from .store import Breakpoint, CacheUse

LIFETIMES = {"5m": 300, "1h": 3600}
MAX_POINTS = 4
LOOKBACK = 20
NO_CACHING = (
    "You invoked an unsupported model or your request did not allow prompt caching. "
    "See the documentation for more information."
)


def extraneous(path: str, key: str) -> Refusal:
    return Refusal(
        f"Malformed input request: #/{path}: extraneous key [{key}] is not permitted, "
        "please reformat your input and try again."
    )


class Points:
    """Is told of each block and point, in cache order."""

    def __init__(self, model: Model, prompt: Prompt) -> None:
        self._model = model
        self._prompt = prompt
        self._block_ends: list[Prefix] = []
        self._lookups: list[Prefix] = []
        self.breakpoints: list[Breakpoint] = []

    def end_block(self) -> None:
        self._block_ends.append(self._prompt.end)

    def add(self, point: Json, section: str, before: Json | None, path: str) -> None:
        """Note a point. `before` is the item that it follows in its own list."""
        self._check_place(section, before, path)
        end = self._cacheable_end()
        self._lookups += [prefix for prefix in self._block_ends[-LOOKBACK:] if prefix.tokens < end.tokens]
        self._lookups.append(end)
        self.breakpoints.append(Breakpoint(end, self._lifetime(point, path)))

    def _check_place(self, section: str, before: Json | None, path: str) -> None:
        if not self._model.point_sections:
            raise Refusal(NO_CACHING, 403)
        if section not in self._model.point_sections:
            raise extraneous(path, "cachePoint")
        if before is None or "cachePoint" in before:
            raise Refusal(f"{path}: There is nothing available to cache. Remove the invalid cache point and try again.")
        follows_document = "document" in before and before["document"].get("format") != "pdf"
        if follows_document or "video" in before or "reasoningContent" in before:
            raise Refusal(f"{path}: A cache point cannot be inserted after this {next(iter(before))} block.")
        if self._model is NOVA and before.keys() & {"toolUse", "toolResult"}:
            raise extraneous(path, "cachePoint")

    def _lifetime(self, point: Json, path: str) -> int:
        if point["type"] != "default":
            raise Refusal(f"{path}.cachePoint.type: Member must satisfy enum value set: [default]")
        if "ttl" not in point:
            return self._model.seconds
        if not self._model.takes_ttl:
            raise extraneous(f"{path}/cachePoint", "ttl")
        if point["ttl"] not in LIFETIMES:
            raise Refusal(f"{path}.cachePoint.ttl: Member must satisfy enum value set: [5m, 1h]")
        return LIFETIMES[point["ttl"]]

    def _cacheable_end(self) -> Prefix:
        """A point beyond the most that the model caches holds that much."""
        most = self._model.most_cached
        if most is None:
            return self._prompt.end
        return next(prefix for prefix in reversed(self._prompt.prefixes) if prefix.tokens <= most)

    def check(self) -> None:
        count = len(self.breakpoints)
        if count > MAX_POINTS:
            raise Refusal(f"A maximum of {MAX_POINTS} blocks with cache_control may be provided. Found {count}.")
        lifetimes = [point.ttl for point in self.breakpoints]
        if lifetimes != sorted(lifetimes, reverse=True):
            raise Refusal("A cache point with ttl='1h' must not come after one with ttl='5m'.")

    def use_cache(self, handler: Handler) -> CacheUse:
        store, now, model = handler.memory.store, handler.exchange.time, self._model
        if not model.caches_implicitly:
            return store.use_breakpoints(
                handler.scope, self._lookups, self.breakpoints, now, model.minimum, may_outlive_read=False
            )
        use = store.use_every_prefix(handler.scope, self._prompt, now, model.seconds)
        if use.read < model.minimum:
            use.read = 0
        return use
