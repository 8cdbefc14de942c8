"""The sums of a whole log, and of each cause in it."""

from dataclasses import dataclass, field

from .costs import Cost
from .findings import Finding, Loss


@dataclass
class _Ratio:
    read: int = 0
    sent: int = 0


@dataclass
class Bill:
    """In dollars; None is unknown. Its fields are keys of the JSON report."""

    paid: float | None
    without_caching: float | None
    saving: float | None
    storage: float | None
    unpriced_requests: int
    paid_at_least: float
    """For all that was reported and has a price. Estimates are no part of it."""


@dataclass
class Totals:
    requests: int = 0
    conversations: int = 0
    misses: int = 0
    """The requests that have a cause."""
    requests_that_lost: int = 0
    breaks: int = 0
    breaks_on_expiry: int = 0
    estimated: int = 0
    without_input: int = 0
    without_output: int = 0
    left_out_unknown: int = 0
    """Calls that are not among the requests, but may have been billed."""
    input: int = 0
    output: int = 0
    read: int = 0
    written: int = 0
    reported_ratio: _Ratio = field(default_factory=_Ratio)
    estimated_ratio: _Ratio = field(default_factory=_Ratio)
    paid: float = 0.0
    """With `without_caching`, of the requests that have a price."""
    without_caching: float = 0.0
    surely_paid: float = 0.0
    storage: float | None = 0.0
    unpriced: int = 0
    models: set[str] = field(default_factory=set)
    unknown_models: set[str] = field(default_factory=set)

    def add(self, finding: Finding, cost: Cost) -> None:
        tokens = finding.tokens
        self.models.update(filter(None, (finding.model, finding.like)))
        if tokens.usage:
            self.models.update(call.model for call in tokens.usage.calls() if call.model)
        if finding.previous is None and finding.verdict != "failed":
            self.conversations += 1
        self.input += tokens.input
        self.output += tokens.output
        if finding.losses:
            self.misses += 1
        if finding.has_lost:
            self.requests_that_lost += 1
        if finding.prefix_break:
            self.breaks += 1
            if finding.prefix_break.reason == "expired":
                self.breaks_on_expiry += 1
        if finding.estimated:
            self.estimated += 1
        if tokens.lacks_input:
            self.without_input += 1
        if tokens.lacks_output:
            self.without_output += 1
        if finding.reported:
            self.read += tokens.read
            self.written += tokens.all_written
            ratio = self.estimated_ratio if finding.estimated else self.reported_ratio
            ratio.read += tokens.read
            ratio.sent += tokens.input

        self.unknown_models.update(cost.unpriced)
        self.surely_paid += cost.paid_at_least
        if cost.paid is None or cost.without_caching is None:
            self.unpriced += 1
        else:
            self.paid += cost.paid
            self.without_caching += cost.without_caching
            if not finding.estimated:
                self.surely_paid += cost.paid

    def add_storage(self, model: str, dollars: float | None) -> None:
        self.models.add(model)
        if dollars is None or self.storage is None:
            self.storage = None
        else:
            self.storage += dollars

    def limit_names(self, most: int) -> None:
        self.models = set(sorted(self.models)[:most])
        self.unknown_models = set(sorted(self.unknown_models)[:most])

    @property
    def priced(self) -> int:
        return self.requests - self.unpriced

    @property
    def hit_ratio(self) -> float | None:
        """Estimates count only where nothing was reported."""
        for ratio in (self.reported_ratio, self.estimated_ratio):
            if ratio.sent:
                return ratio.read / ratio.sent
        return None

    @property
    def bill(self) -> Bill:
        at_least = self.surely_paid + (self.storage or 0)
        if self.unpriced or self.without_input or self.left_out_unknown:
            return Bill(None, None, None, self.storage, self.unpriced, at_least)
        if self.storage is None:
            without_caching = None if self.without_output else self.without_caching
            return Bill(None, without_caching, None, None, 0, at_least)
        paid = self.paid + self.storage
        saving = self.without_caching - paid
        if self.without_output:  # Output costs the same with a cache and without, so the saving is known.
            return Bill(None, None, saving, self.storage, 0, at_least)
        return Bill(paid, self.without_caching, saving, self.storage, 0, at_least)


@dataclass
class CauseTotal:
    cause: str
    worst: Finding
    worst_loss: Loss
    requests: int = 0
    known_tokens: int = 0
    unread_tokens: int = 0
    known_cost: float = 0
    _needs: frozenset[str] = frozenset()
    _all_tokens_known: bool = True
    _all_costs_known: bool = True
    _worst_rank: tuple[float, int] = (-1, -1)
    _last_request: int | None = None

    def add(self, finding: Finding, loss: Loss, cost: float | None) -> None:
        if finding.request != self._last_request:  # Two settings may change in one request.
            self.requests += 1
            self._last_request = finding.request
        if loss.tokens is None:
            self._all_tokens_known = False
        if cost is None:
            self._all_costs_known = False
        self.known_tokens += loss.tokens or 0
        self.unread_tokens += loss.unread_tokens
        if loss.tokens or loss.unread:
            self.known_cost += cost or 0
            self._needs |= loss.needs

        rank = (cost or 0, loss.tokens or 0)
        if rank > self._worst_rank:
            self.worst = finding
            self.worst_loss = loss
            self._worst_rank = rank

    @property
    def lost_tokens(self) -> int | None:
        return self.known_tokens if self._all_tokens_known else None

    @property
    def lost_cost(self) -> float | None:
        return self.known_cost if self._all_costs_known else None

    @property
    def needs(self) -> list[str]:
        """The other causes that must be fixed to save all of its cost."""
        return sorted(self._needs)
