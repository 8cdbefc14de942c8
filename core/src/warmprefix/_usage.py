"""Billed tokens."""

from operator import attrgetter
from typing import Any, Literal, Self

from pydantic import computed_field, model_validator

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
    return usages[0].model_copy(update=fields)


def reports_reads(usage: Usage) -> bool:
    """Whether its reads, zero included, can be believed."""
    return usage.cache_observed or usage.cache_observed_input_tokens > 0
