"""The sums of some requests, and the way to each of them. A log's report and the proxy's are both of this kind."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy, deepcopy
from typing import NamedTuple, Self

from warmprefix_prices import Prices, Rates

from .causes import CAUSES
from .costs import Cost, bill_for, rates_of
from .findings import Block, Finding
from .lifetimes import Lifetimes
from .limits import Limits
from .surcharges import with_surcharges
from .totals import CauseTotal, Totals
from .unread import UnreadCaches


class Priced(NamedTuple):
    finding: Finding
    cost: Cost
    rates: Rates | None

    @classmethod
    def of(cls, finding: Finding, prices: Prices) -> Self:
        rates = rates_of(finding, prices)
        return cls(finding, with_surcharges(bill_for(finding, prices, rates), finding, rates), rates)


class Report:
    """Iterate over it for each request that is not forgotten, in order."""

    def __init__(self, limits: Limits, *, optimized: bool, pinned: bool, is_live: bool = False) -> None:
        self.optimized = optimized
        """The requests are known to have gone through `optimize`."""
        self.pinned = pinned
        self.is_live = is_live
        self.totals = Totals()
        self.lifetimes = Lifetimes()
        self.formats: Counter[str] = Counter()
        self.blind_spots: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()
        self.fallbacks: Counter[str] = Counter()
        self.unread_caches = UnreadCaches(limits.stored_caches)
        self.blocks: list[Block] = []
        """The map of the last request."""
        self.warning: str | None = None
        """Of a live report, which has no end at which to give it."""
        self.empty = True
        self.forgotten = 0
        """So many of the first requests are only in the sums."""

        self._causes: dict[str, CauseTotal] = {}
        self._requests: list[Priced] = []

    def __iter__(self) -> Iterator[Priced]:
        return iter(self._requests)

    def misses(self) -> Iterable[Priced]:
        """The requests that have a cause."""
        return (priced for priced in self if priced.finding.losses)

    @property
    def causes(self) -> list[CauseTotal]:
        """The costliest first."""
        return sorted(self._causes.values(), key=lambda total: (-total.known_cost, -total.known_tokens, total.cause))

    def fix(self, cause: str) -> str:
        return CAUSES[cause].fix(optimized=self.optimized, pinned=self.pinned, is_live=self.is_live)

    def add_to_sums(self, priced: Priced) -> None:
        finding, cost, rates = priced
        self.totals.add(finding, cost)
        if cost.paid is not None:
            self.lifetimes.add(finding, rates)
        for loss, loss_cost in zip(finding.losses, cost.losses, strict=True):
            if loss.cause not in self._causes:
                self._causes[loss.cause] = CauseTotal(loss.cause, finding, loss)
            self._causes[loss.cause].add(finding, loss, loss_cost)

    def with_requests(self, requests: list[Priced]) -> Self:
        """A copy that lists these, and has them in its sums too."""
        made = copy(self)
        made.totals = deepcopy(self.totals)
        made.lifetimes = deepcopy(self.lifetimes)
        made._causes = {cause: copy(total) for cause, total in self._causes.items()}
        made._requests = requests
        for priced in requests:
            made.add_to_sums(priced)
        return made
