"""Turning entries into findings, and correcting those by what came later."""

from warmprefix.toolkit import CacheFallback, CacheStorage, ModelError, ModelRequest, PrefixBreak, TokenUsage
from warmprefix_prices import Prices
from warmprefix_record import CacheChange, Piece

from ..logs.entries import Entry, Failed, LeftOut, LoggedCall
from .calls import Calls
from .corrections import Corrections, Judged
from .events import Events, model_of
from .findings import Block, Finding, Tokens
from .limits import Limits
from .pieces import blocks_of
from .report import Report
from .stored import StoredCaches
from .usage_only import UsageOnly

_PASSES_SUMMED = "Where the provider's own tools ran, only a stream tells what the prompt itself read and wrote."


class Reader:
    """It remembers earlier requests, so it is large. What no correction can change goes into `report` at once."""

    def __init__(self, report: Report, prices: Prices, limits: Limits) -> None:
        self.corrections = Corrections()
        self._report = report
        self._prices = prices
        self._calls = Calls(self.corrections, limits)
        self._events = Events()
        self._usage_only = UsageOnly()
        self._stored = StoredCaches(limits)
        self._last_pieces: list[Piece] | None = None

    @property
    def blocks(self) -> list[Block]:
        """The map of the last request."""
        return self._events.blocks if self._last_pieces is None else blocks_of(self._last_pieces)

    def read(self, entry: Entry) -> Judged | None:
        """None unless the entry is a new request."""
        report = self._report
        if isinstance(entry.record, LeftOut):
            report.left_out[entry.record.reason] += 1
            if entry.record.may_be_billed:
                report.totals.left_out_unknown += 1
            return None

        judged = self._judge(report.totals.requests, entry)
        report.empty = False
        if judged is None:
            return None
        report.totals.requests += 1
        report.formats[entry.format] += 1
        if report.optimized:
            for finding in filter(None, judged):
                finding.leave_markers_to_optimize()
        return judged

    def _judge(self, number: int, entry: Entry) -> Judged | None:
        record = entry.record
        match record:
            case LoggedCall():
                return self._judge_call(number, entry, record)
            case TokenUsage():
                return self._judge_usage(number, entry, record)
            case Failed():
                return _failure(number, entry, record.model, None)
            case ModelError():
                self._events.fail(number, record)
                return _failure(number, entry, model_of(record), record.time)
            case ModelRequest() | PrefixBreak():
                self._events.hold(record)
            case CacheFallback():
                self._report.fallbacks[record.feature] += 1
            case CacheStorage():
                self._events.hold(record)
                self._add_storage(model_of(record), record, record.token_seconds, record.like)
            case CacheChange():
                booking = self._stored.change(record)
                if booking:
                    cost = self._add_storage(booking.model, record, booking.token_seconds, held=booking.held)
                    self._report.unread_caches.book(record, cost)
        return None

    def _judge_usage(self, number: int, entry: Entry, event: TokenUsage) -> Judged | None:
        if self._events.is_counted(event):
            return None
        self._last_pieces = None
        cut = self._events.failed_as(event)
        if cut is None:
            return Judged(self._events.finding(number, entry, event))
        self.corrections.cut_streams[cut] = self._events.finding(cut, entry, event)
        return None

    def _judge_call(self, number: int, entry: Entry, logged: LoggedCall) -> Judged:
        report = self._report
        if logged.blind_spot:
            report.blind_spots[logged.blind_spot] += 1
        if logged.call.prompt_usage and not logged.call.prompt_usage.input_observed:
            report.blind_spots[_PASSES_SUMMED] += 1
        if logged.shows == "usage":
            return Judged(self._usage_only.finding(number, entry, logged))
        if logged.call.stored_cache is not None:
            report.unread_caches.use(logged.call.stored_cache)
        created_tokens = self._stored.unfold(logged.call)
        judged = self._calls.judge(number, entry, logged)
        judged.finding.charge_creation(created_tokens)
        self._last_pieces = logged.call.pieces
        return judged

    def _add_storage(
        self,
        model: str,
        record: CacheStorage | CacheChange,
        token_seconds: float,
        like: str | None = None,
        held: tuple[float, float] | None = None,
    ) -> float | None:
        cost = self._prices.storage_cost(model, record.time, record.created_tokens, token_seconds, like=like, held=held)
        self._report.totals.add_storage(model, cost)
        return cost


def _failure(number: int, entry: Entry, model: str, time: float | None) -> Judged:
    return Judged(Finding(number, entry.file, entry.line, entry.item, model, "failed", Tokens(0, 0, {}), time=time))
