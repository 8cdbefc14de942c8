"""What `--optimize` or `--pin-system` saved, or would have."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from warmprefix_optimize import Estimate

if TYPE_CHECKING:
    from warmprefix_prices import Prices

_LEAST_SHARE = 0.005
"""Of the input's cost without caching. Less than this is within the error of counting bytes for tokens."""


@dataclass
class Saving:
    dollars: float = 0
    without_caching: float = 0
    processes: int = 0
    requests: int = 0
    unpriced_requests: int = 0
    unpriced_tokens: int = 0
    """How many more of those requests' tokens would have been read from the cache."""

    def add(self, estimate: Estimate, prices: "Prices", like: str | None = None) -> None:
        model = f"{estimate.api}:{estimate.model}"
        usages = (estimate.usage, estimate.optimized)
        without_output = (usage.model_copy(update={"output_tokens": 0}) for usage in usages)
        paid, optimized = (prices.charge(usage, model, estimate.time, like=like) for usage in without_output)
        self.requests += 1
        if paid.unpriced or optimized.unpriced or not estimate.usage.input_observed:
            self.unpriced_requests += 1
            self.unpriced_tokens += estimate.optimized.cached_input_tokens - estimate.usage.cached_input_tokens
        else:
            self.dollars += paid.paid - optimized.paid
            self.without_caching += paid.without_caching

    @property
    def margin(self) -> float:
        return _LEAST_SHARE * self.without_caching

    def beats(self, other: "Saving") -> bool:
        return self.dollars > other.dollars + self.margin or self.unpriced_tokens > max(other.unpriced_tokens, 0) * 1.01
