"""The latest requests, which later ones may still correct, and the sums of all before them."""

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

from warmprefix_prices import Prices

from ..explaining.conversations import Conversations
from ..explaining.corrections import Judged
from ..explaining.limits import Limits
from ..explaining.linking import reach
from ..explaining.reader import Reader
from ..explaining.report import Priced, Report
from ..logs.entries import Entry
from ..options import unused_prices_line
from .history import History

_KEPT = 1000
_FORGOTTEN_AT_ONCE = 50  # Each time, the whole window is searched for habits.
_MOST_MODELS = 32
_LIMITS = Limits(request_bytes=20 * 2**20, body_bytes=8 * 2**20, starts=20_000, stored_caches=2000, stored_contents=16)


class View(NamedTuple):
    """All that is known at one moment."""

    report: Report
    history: History
    latest_miss: Priced | None


@dataclass(slots=True)
class _Kept:
    judged: Judged
    priced: Priced
    """As last corrected."""


class Window:
    def __init__(self, prices: Prices, *, optimized: bool, pinned: bool) -> None:
        self.past = Report(_LIMITS, optimized=optimized, pinned=pinned, is_live=True)
        """Its sums lack the requests that are still kept."""
        self._past_history = History()
        self._past_conversations = Conversations()
        self._past_miss: Priced | None = None
        self._prices = prices
        self._reader = Reader(self.past, prices, _LIMITS)
        self._kept: list[_Kept] = []

    def add(self, entry: Entry, like: str | None = None) -> Priced | None:
        """Gives the request as it is first judged, if the entry is one. `like` names a model to price it by."""
        judged = self._reader.read(entry)
        if len(self.past.totals.models) > _MOST_MODELS:
            self.past.totals.limit_names(_MOST_MODELS)
        if judged is None:
            return None
        for finding in filter(None, judged):
            finding.like = like
        priced = Priced.of(judged.finding, self._prices)
        self._kept.append(_Kept(judged, priced))
        if len(self._kept) >= _KEPT + _FORGOTTEN_AT_ONCE:
            self._forget_oldest()
        return priced

    def view(self) -> View:
        requests = self._corrected(self._kept, deepcopy(self._past_conversations))
        report = self.past.with_requests(requests)
        report.blocks = self._reader.blocks
        report.warning = unused_prices_line(self._prices, report.totals.models)
        history = self._past_history.copy()
        for priced in requests:
            history.add(priced.finding)
        return View(report, history, _latest_miss(self._past_miss, requests))

    def _forget_oldest(self) -> None:
        past = self.past
        oldest = self._corrected(self._kept[:_FORGOTTEN_AT_ONCE], self._past_conversations)
        del self._kept[:_FORGOTTEN_AT_ONCE]
        for priced in oldest:
            past.add_to_sums(priced)
            self._past_history.add(priced.finding)
        self._past_miss = _latest_miss(self._past_miss, oldest)

        past.forgotten += len(oldest)
        past.totals.limit_names(_MOST_MODELS)
        past.lifetimes.limit_models(_MOST_MODELS)
        self._reader.corrections.forget_before(past.forgotten)
        self._past_conversations.forget_before(past.forgotten - reach(_LIMITS))

    def _corrected(self, oldest: list[_Kept], conversations: Conversations) -> list[Priced]:
        corrections = self._reader.corrections
        corrections.writes.settle()
        for kept in oldest:
            finding = corrections.apply(kept.judged)
            if finding is not kept.priced.finding and finding != kept.priced.finding:
                kept.priced = Priced.of(finding, self._prices)
            conversations.number(kept.priced.finding)
        return [kept.priced for kept in oldest]


def _latest_miss(earlier: Priced | None, requests: list[Priced]) -> Priced | None:
    return next((priced for priced in reversed(requests) if priced.finding.has_lost), earlier)
