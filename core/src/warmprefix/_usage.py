"""Billed tokens, and what decides their rate."""

from operator import attrgetter
from typing import Any, Literal, Self

from pydantic import computed_field, field_validator, model_validator

from ._model import Frozen, unstored_default

BYTES_PER_TOKEN = 4
"""For estimates. In UTF-8, so that scripts with more tokens for each character count for more."""

_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_creation_input_tokens",
    "cache_observed_input_tokens",
    "incomplete_requests",
)
_FLAGS = ("input_observed", "output_observed", "cache_observed")
_counts_of, _flags_of = attrgetter(*_COUNTS), attrgetter(*_FLAGS)
_COMPUTED = ("total_tokens", "cache_hit_ratio")

_ORDINARY: dict[str, Any] = {
    "model": None,
    "seller": None,
    "speed": None,
    "tier": None,
    "region": None,
    "billed_at": None,
    "least_prompt_tokens": None,
    "further_calls": (),
}
_terms_of = attrgetter("model", "seller", "speed", "tier", "region")
_WORDS_FOR_STANDARD = ("", "standard", "default", "auto", "on_demand", "unspecified", "global", "not_available")
_MAX_WORD = 64


class Usage(Frozen):
    """Billed tokens, which add with `+`. A figure that the provider left out is 0 with its `*_observed` flag false."""

    input_tokens: int = 0
    """The whole prompt, reads and writes included, on every provider."""
    output_tokens: int = 0
    """Thinking included."""
    cached_input_tokens: int = 0
    """Read from the cache."""
    cache_creation_input_tokens: int = 0
    """Written to the cache, where the provider says."""
    cache_creation_by_ttl: dict[int, int] = {}
    """Written tokens by lifetime in seconds, where the provider says."""
    input_observed: bool = False
    output_observed: bool = False
    cache_observed: bool = False
    cache_observed_input_tokens: int = 0
    """The input of the requests whose reads are known. Where a provider tells of a miss by giving no figure, its
    adapter sets this."""
    incomplete_requests: int = unstored_default(0)
    """How many requests lack their input or output, as after a stream was left. The counts are then a lower bound."""

    model: str | None = unstored_default(None)
    """The model that ran, where it may not be the one that was asked for: an advisor, a fallback or a router's pick."""
    seller: str | None = unstored_default(None)
    """Who served it, where that is known and the model's name does not say, such as "groq" or "ollama"."""
    speed: str | None = unstored_default(None)
    """Such as "fast". Like `tier` and `region`, it is None for the standard one. Bedrock calls it latency."""
    tier: str | None = unstored_default(None)
    """Such as "flex", "priority" or "batch". It is "unbilled" for a free refusal, and "mixed" for unlike calls' sum.

    It comes from the service tier, Vertex's traffic type or a batch."""
    region: str | None = unstored_default(None)
    """Where the model was made to run, such as "us", which is priced at 1.1 times the rate."""
    billed_at: float | None = unstored_default(None)
    """The reply's own date, in seconds since the epoch, where its log has no other."""
    least_prompt_tokens: int | None = unstored_default(None)
    """Set where the counts add up passes over a prompt, of which each is only known to have had this many or more."""
    further_calls: tuple["Usage", ...] = unstored_default(())
    """The model calls that the request made after its first. The counts above include them; the rest is the first's."""

    @field_validator("seller", "speed", "tier", "region", mode="before")
    @classmethod
    def _one_spelling(cls, given: Any) -> str | None:
        word = str(given or "").strip().lower()[:_MAX_WORD]
        return None if word in _WORDS_FOR_STANDARD else word

    @model_validator(mode="before")
    @classmethod
    def _observe(cls, given: Any) -> Any:
        """A count that is given was observed; None stands for one that was not."""
        if not isinstance(given, dict):
            return given
        fields = {name: value for name, value in given.items() if value is not None and name not in _COMPUTED}
        has_cache_figure = "cached_input_tokens" in fields or "cache_creation_input_tokens" in fields
        fields.setdefault("input_observed", "input_tokens" in fields)
        fields.setdefault("output_observed", "output_tokens" in fields)
        fields.setdefault("cache_observed", has_cache_figure)
        if fields["cache_observed"]:
            fields.setdefault("cache_observed_input_tokens", fields.get("input_tokens", 0))
        return fields

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_tokens(self) -> int:
        """Input and output."""
        return self.input_tokens + self.output_tokens

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cache_hit_ratio(self) -> float:
        """Reads over `cache_observed_input_tokens`, from 0 to 1."""
        return self.cached_input_tokens / max(self.cache_observed_input_tokens, 1)

    def calls(self) -> list["Usage"]:
        """Each model call of one request, which has a rate of its own.

        In a copy with other counts, the first call takes the difference. The others give up only what it cannot.
        """
        if not self.further_calls:
            return [self]
        left = dict(zip(_COUNTS, _counts_of(self), strict=True))
        left_by_ttl = dict(self.cache_creation_by_ttl)
        further = []
        for call in self.further_calls:
            counts = _take(dict(zip(_COUNTS, _counts_of(call), strict=True)), left)
            by_ttl = _take(call.cache_creation_by_ttl, left_by_ttl)
            further.append(call.model_copy(update=counts | {"cache_creation_by_ttl": _above_zero(by_ttl)}))
        first = self.model_copy(update=left | {"cache_creation_by_ttl": _above_zero(left_by_ttl), "further_calls": ()})
        return [first, *further]

    def with_calls(self, further: list["Usage"]) -> "Usage":
        """The usage of a request that made this call and then those, each on its own terms."""
        if not further:
            return self
        own = {name: getattr(self, name) for name in _ORDINARY}
        own["further_calls"] = (*self.further_calls, *further)
        return total_usage([self, *further]).model_copy(update=own)

    def __add__(self, other: "Usage") -> "Usage":
        return total_usage([self, other])

    def __radd__(self, other: Literal[0]) -> Self:
        return self if other == 0 else NotImplemented  # Lets sum() start from 0.


def total_usage(usages: list[Usage]) -> Usage:
    counts, flags = zip(*map(_counts_of, usages), strict=True), zip(*map(_flags_of, usages), strict=True)
    fields: dict[str, Any] = dict(zip(_COUNTS + _FLAGS, [*map(sum, counts), *map(any, flags)], strict=True))
    by_ttl = fields["cache_creation_by_ttl"] = {}
    for usage in usages:
        for ttl, tokens in usage.cache_creation_by_ttl.items():
            by_ttl[ttl] = by_ttl.get(ttl, 0) + tokens
        if usage.incomplete_requests:
            fields["input_observed"] &= usage.input_observed
            fields["output_observed"] &= usage.output_observed
    billed = [usage for usage in usages if usage.input_tokens or usage.output_tokens] or usages[:1]
    if len(billed) > 1:
        fields |= _shared_terms(billed)
    return billed[0].model_copy(update=fields)


def _shared_terms(usages: list[Usage]) -> dict[str, Any]:
    """A sum keeps no list of its calls, which would grow without end. So it has a rate only if they share one."""
    terms = {_terms_of(call) for usage in usages for call in (usage, *usage.further_calls)}
    if len(terms) > 1:
        return _ORDINARY | {"tier": "mixed"}
    return {"billed_at": None, "least_prompt_tokens": None, "further_calls": ()}


def _take(wanted: dict[Any, int], left: dict[Any, int]) -> dict[Any, int]:
    """As much of each count as there is in `left`, which is lowered by that."""
    taken = {key: min(count, left.get(key, 0)) for key, count in wanted.items()}
    for key, count in taken.items():
        left[key] = left.get(key, 0) - count
    return taken


def _above_zero(counts: dict[int, int]) -> dict[int, int]:
    return {key: count for key, count in counts.items() if count}


def reports_reads(usage: Usage) -> bool:
    """Whether its reads, zero included, can be believed."""
    return usage.cache_observed or usage.cache_observed_input_tokens > 0
