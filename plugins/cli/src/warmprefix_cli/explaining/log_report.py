"""The report on a whole log. Findings wait on disk, so that memory stays bounded."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator

from warmprefix_prices import Prices

from ..logs.entries import Entry
from .conversations import Conversations
from .corrections import Corrections
from .findings import Finding
from .limits import Limits
from .reader import Reader
from .report import Priced, Report


class LogReport(Report):
    """Close it when done."""

    def __init__(
        self, entries: Iterable[Entry], prices: Prices, *, optimized: bool = False, pinned: bool = False
    ) -> None:
        super().__init__(Limits(), optimized=optimized, pinned=pinned)
        self._prices = prices
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._corrections = self._read(entries)
            self._corrections.writes.settle()
            for priced in self:
                self.add_to_sums(priced)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._spool.close()

    def __iter__(self) -> Iterator[Priced]:
        return (Priced.of(finding, self._prices) for finding in self._findings())

    def misses(self) -> Iterable[Priced]:
        if not self.totals.misses:
            return ()
        return (Priced.of(finding, self._prices) for finding in self._findings() if finding.losses)

    def _read(self, entries: Iterable[Entry]) -> Corrections:
        reader = Reader(self, self._prices, Limits())
        for entry in entries:
            judged = reader.read(entry)
            if judged:
                pickle.dump(judged, self._spool)
        self.blocks = reader.blocks
        return reader.corrections

    def _findings(self) -> Iterator[Finding]:
        self._spool.seek(0)
        conversations = Conversations()
        for _ in range(self.totals.requests):
            finding = self._corrections.apply(pickle.load(self._spool))
            conversations.number(finding)
            yield finding
