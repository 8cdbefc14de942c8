"""The findings of a whole log, and their sums. Findings wait on disk, so that memory stays bounded."""

import pickle
import tempfile
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from warmprefix.toolkit import CacheFallback, CacheStorage, ModelError, ModelRequest, PrefixBreak, TokenUsage
from warmprefix_prices import Prices
from warmprefix_record import CacheChange, Piece

from ..logs.entries import Entry, Failed, LeftOut, LoggedCall
from .calls import Calls, Judged
from .costs import Cost, bill_for, rates_of
from .events import Events, model_of
from .findings import Block, Finding, Tokens
from .lifetimes import Lifetimes
from .pieces import blocks_of
from .stored import StoredCaches
from .surcharges import with_surcharges
from .totals import CauseTotal, Totals
from .unread import UnreadCaches, Writes
from .usage_only import UsageOnly

_PASSES_SUMMED = "Where the provider's own tools ran, only a stream tells what the prompt itself read and wrote."


class Priced(NamedTuple):
    finding: Finding
    cost: Cost


@dataclass
class _Memory:
    """What is known of earlier requests while a log is read. It is large, and not needed afterwards."""

    calls: Calls
    events: Events = field(default_factory=Events)
    usage_only: UsageOnly = field(default_factory=UsageOnly)
    stored: StoredCaches = field(default_factory=StoredCaches)
    last_pieces: list[Piece] | None = None


class Report:
    """Iterate over it for each request, in order. Close it when done."""

    def __init__(self, entries: Iterable[Entry], prices: Prices, *, optimized: bool = False) -> None:
        self.optimized = optimized
        """The requests are known to have gone through `optimize`."""
        self.totals = Totals()
        self.lifetimes = Lifetimes()
        self.formats: Counter[str] = Counter()
        self.blind_spots: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()
        self.fallbacks: Counter[str] = Counter()
        self.unread_caches = UnreadCaches()
        self.blocks: list[Block] = []
        """The map of the last request."""
        self.empty = True

        self._prices = prices
        self._wrong_links: set[int] = set()
        self._writes = Writes()
        self._cut_streams: dict[int, Finding] = {}
        """By number. Each replaces the failure that was kept before its usage came."""
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._read(entries)
            self.causes = self._sum_up()
            """The costliest first."""
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._spool.close()

    def __iter__(self) -> Iterator[Priced]:
        return map(self._priced, self._findings())

    def misses(self) -> Iterator[Priced]:
        """The requests that have a cause."""
        if not self.totals.misses:
            return
        for finding in self._findings():
            if finding.losses:
                yield self._priced(finding)

    def _findings(self) -> Iterator[Finding]:
        self._spool.seek(0)
        conversation_of = array("I")
        conversations = 0
        for number in range(self.totals.requests):
            judged: Judged = pickle.load(self._spool)
            finding = self._cut_streams.get(number, judged.finding)
            if judged.if_unlinked and number in self._wrong_links:
                finding = judged.if_unlinked
            self._writes.add_loss(finding)
            if self.optimized:
                finding.leave_markers_to_optimize()
            if finding.previous is not None:
                finding.conversation = conversation_of[finding.previous]
            elif finding.verdict != "failed":
                finding.conversation = conversations
                conversations += 1
            conversation_of.append(finding.conversation)
            yield finding
        self.totals.conversations = conversations

    def _priced(self, finding: Finding) -> Priced:
        rates = rates_of(finding, self._prices)
        return Priced(finding, with_surcharges(bill_for(finding, self._prices), finding, rates))

    def _read(self, entries: Iterable[Entry]) -> None:
        memory = _Memory(Calls(self._writes))
        for entry in entries:
            self._add(entry, memory)
        self._wrong_links = memory.calls.linker.withdrawn
        self._writes.settle()
        self.blocks = memory.events.blocks if memory.last_pieces is None else blocks_of(memory.last_pieces)

    def _add(self, entry: Entry, memory: _Memory) -> None:
        record = entry.record
        if isinstance(record, LeftOut):
            self.left_out[record.reason] += 1
            if record.may_be_billed:
                self.totals.left_out_unknown += 1
            return
        self.empty = False
        number = self.totals.requests
        match record:
            case LoggedCall():
                self._keep(entry, self._judge_call(number, entry, record, memory))
            case TokenUsage():
                self._add_usage(entry, record, memory)
            case Failed():
                self._keep(entry, _failure(number, entry, record.model, None))
            case ModelError():
                memory.events.fail(number, record)
                self._keep(entry, _failure(number, entry, model_of(record), record.time))
            case ModelRequest() | PrefixBreak():
                memory.events.hold(record)
            case CacheFallback():
                self.fallbacks[record.feature] += 1
            case CacheStorage():
                memory.events.hold(record)
                self._add_storage(model_of(record), record, record.token_seconds, record.like)
            case CacheChange():
                booking = memory.stored.change(record)
                if booking:
                    cost = self._add_storage(booking.model, record, booking.token_seconds, held=booking.held)
                    self.unread_caches.book(record, cost)

    def _add_usage(self, entry: Entry, event: TokenUsage, memory: _Memory) -> None:
        if memory.events.is_counted(event):
            return
        memory.last_pieces = None
        cut = memory.events.failed_as(event)
        if cut is None:
            self._keep(entry, Judged(memory.events.finding(self.totals.requests, entry, event)))
        else:
            self._cut_streams[cut] = memory.events.finding(cut, entry, event)

    def _judge_call(self, number: int, entry: Entry, logged: LoggedCall, memory: _Memory) -> Judged:
        if logged.blind_spot:
            self.blind_spots[logged.blind_spot] += 1
        if logged.call.prompt_usage and not logged.call.prompt_usage.input_observed:
            self.blind_spots[_PASSES_SUMMED] += 1
        if logged.shows == "usage":
            return Judged(memory.usage_only.finding(number, entry, logged))
        if logged.call.stored_cache is not None:
            self.unread_caches.use(logged.call.stored_cache)
        created_tokens = memory.stored.unfold(logged.call)
        judged = memory.calls.judge(number, entry, logged)
        judged.finding.charge_creation(created_tokens)
        memory.last_pieces = logged.call.pieces
        return judged

    def _keep(self, entry: Entry, judged: Judged) -> None:
        pickle.dump(judged, self._spool)
        self.totals.requests += 1
        self.formats[entry.format] += 1

    def _add_storage(
        self,
        model: str,
        record: CacheStorage | CacheChange,
        token_seconds: float,
        like: str | None = None,
        held: tuple[float, float] | None = None,
    ) -> float | None:
        cost = self._prices.storage_cost(model, record.time, record.created_tokens, token_seconds, like=like, held=held)
        self.totals.add_storage(model, cost)
        return cost

    def _sum_up(self) -> list[CauseTotal]:
        causes: dict[str, CauseTotal] = {}
        for finding in self._findings():
            cost = self._priced(finding).cost
            self.totals.add(finding, cost)
            if cost.paid is not None:
                self.lifetimes.add(finding, rates_of(finding, self._prices))
            for loss, loss_cost in zip(finding.losses, cost.losses, strict=True):
                if loss.cause not in causes:
                    causes[loss.cause] = CauseTotal(loss.cause, finding, loss)
                causes[loss.cause].add(finding, loss, loss_cost)
        return sorted(causes.values(), key=lambda total: (-total.known_cost, -total.known_tokens, total.cause))


def _failure(number: int, entry: Entry, model: str, time: float | None) -> Judged:
    return Judged(Finding(number, entry.file, entry.line, entry.item, model, "failed", Tokens(0, 0, {}), time=time))
