"""The report that the proxy feeds and shows."""

from rich.console import Console

from warmprefix import Config
from warmprefix_optimize import Estimate
from warmprefix_prices import Prices
from warmprefix_proxy import Metric, Page
from warmprefix_record import CacheChange, Call

from ..explaining.saving import Saving
from ..logs.entries import Entry, LeftOut, LoggedCall, Record
from ..output.as_json import json_parts
from ..output.saving_line import saving_line
from ..output.text import print_report
from ..output.wording import ADD_BODIES, left_out
from ..running.estimate import OPTIMIZE, PIN_SYSTEM
from .metrics import Counters, metrics_of
from .page import live_page
from .window import View, Window

_LONGEST_MODEL = 300
_MOST_REASONS = 20
_OTHER_REASON = "failed in other ways"


class LiveReport:
    """A `warmprefix_proxy.Report` of bounded size. Its totals stay true when old requests are forgotten."""

    def __init__(self, prices: Prices, config: Config | None = None, *, optimized: bool, pinned: bool) -> None:
        self._prices = prices
        self._config = config
        self._window = Window(prices, optimized=optimized, pinned=pinned)
        self._flag = PIN_SYSTEM if pinned else OPTIMIZE
        self._saving = Saving(processes=1)
        self._counters = Counters()
        self._has_bodies = False

        # Each is kept until something that it shows is added.
        self._view: View | None = None
        self._json: str | None = None
        self._page: tuple[list[str], Page] | None = None

    @property
    def empty(self) -> bool:
        """There is no record at all."""
        return self._window.past.empty

    def add(self, record: Call | CacheChange) -> None:
        record.model = record.model[:_LONGEST_MODEL]
        if isinstance(record, CacheChange):
            self._add(record)
            return
        if record.body is not None:
            self._has_bodies = True
        self._add(LoggedCall(record), self._like(record.model))

    def add_estimate(self, estimate: Estimate) -> None:
        self._page = None
        self._saving.add(estimate, self._prices, self._like(estimate.model))

    def add_unseen(self, reason: str, *, may_be_billed: bool) -> None:
        reasons = self._window.past.left_out
        if reason not in reasons and len(reasons) >= _MOST_REASONS:
            reason = _OTHER_REASON
        self._add(LeftOut(reason, may_be_billed))

    def page(self, exports: list[str]) -> Page:
        if self._page is None or self._page[0] != exports:
            page = live_page(self._current(), self._flag, self._saving, exports, has_bodies=self._has_bodies)
            self._page = exports, page
        return self._page[1]

    def json(self) -> str:
        if self._json is None:
            self._json = "".join(json_parts(self._current().report, [], 0))
        return self._json

    def metrics(self) -> list[Metric]:
        return metrics_of(self._counters, self._current().report, self._saving)

    def unseen_line(self) -> str | None:
        """The sentence on the requests of which there is no record."""
        past = self._window.past
        return left_out(past) if past.left_out else None

    def print(self, console: Console) -> None:
        """The whole report, for a terminal."""
        report = self._current().report
        print_report(report, console)
        lines = []
        if not self._has_bodies and any(total.worst_loss.at for total in report.causes):
            lines.append(ADD_BODIES)
        if self._saving.requests:
            lines.append(saving_line(self._flag, self._saving, was_on=report.optimized))
        if lines:
            console.print("\n" + "\n".join(lines), soft_wrap=True)

    def _like(self, model: str) -> str | None:
        return self._config.facts_of(model).get("like") if self._config else None

    def _add(self, record: Record, like: str | None = None) -> None:
        self._view = self._json = self._page = None
        priced = self._window.add(Entry("", 0, record), like)
        if priced:
            self._counters.add(priced)

    def _current(self) -> View:
        if self._view is None:
            self._view = self._window.view()
        return self._view
