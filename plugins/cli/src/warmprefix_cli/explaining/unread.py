"""Writes that nobody read.

Every conversation's last write goes unread, and nobody could have known. So they are a loss only as a habit: where
most writes of one kind, in one program, go that way.
"""

from array import array
from collections import Counter
from dataclasses import replace

from cachetools import LRUCache

from warmprefix_record import CacheChange

from ..providers import profile_of
from .findings import Finding, Loss, Tokens
from .pieces import in_section
from .seen import Seen

_LEAST_WRITES = 3
_HABIT = 0.75  # At a surcharge of a quarter, writing pays if about one in four is read.
_NOTABLE_TOKENS = 100
_NOTABLE_SHARE = 0.04  # Where two prompts part is known only to about this.


class Writes:
    """Keeps 34 bytes for each request, in a row of its columns."""

    def __init__(self) -> None:
        self._first = 0
        """The number of the request in the first row."""
        self._ends = array("q")
        """Where its write ends in the prompt, or 0."""
        self._used = array("q")
        """How far its prompt was read, by itself or a later one, or is counted as lost to another cause."""
        self._programs = array("q")
        self._models = array("q")
        self._awaits_step = bytearray()
        self._in_vain = bytearray()

    def add(self, seen: Seen, finding: Finding, tokens: Tokens) -> None:
        """`tokens` are of the first pass over the prompt."""
        row = seen.number - self._first
        for column in (self._ends, self._used, self._programs, self._models, self._awaits_step):
            column.extend([0] * (row + 1 - len(column)))
        if not finding.reported or tokens.lacks_input or not _has_surcharge(finding.model, tokens):
            return
        is_step = finding.previous is not None and bool(seen.turns or seen.call.continues)
        tools = frozenset(piece.gist for piece in in_section(seen.preamble, "tools"))
        self._ends[row] = tokens.left_in_cache
        self._used[row] = tokens.read + (finding.lost_tokens or 0)
        self._programs[row] = hash((finding.model, seen.call.account, is_step, tools, *seen.call.system_ends[:1]))
        self._models[row] = hash((finding.model, seen.call.account, is_step))
        self._awaits_step[row] = is_step
        if not self._is_unread(row):
            self._ends[row] = 0  # It wrote too little that was new to show a habit.

    def use(self, number: int, tokens: int) -> None:
        row = number - self._first
        if row >= 0:
            self._used[row] = max(self._used[row], tokens)

    def follow(self, number: int) -> None:
        """The request was not its conversation's last."""
        if number >= self._first:
            self._awaits_step[number - self._first] = False

    def forget_before(self, number: int) -> None:
        for column in (self._ends, self._used, self._programs, self._models, self._awaits_step, self._in_vain):
            del column[: number - self._first]
        self._first = number

    def settle(self) -> None:
        """Find the habits, from all that was added so far."""
        rows = [row for row, end in enumerate(self._ends) if end and not self._awaits_step[row]]
        by_program = Counter(self._programs[row] for row in rows)

        def kind(row: int) -> int:
            """Programs that are too small to judge are taken together."""
            program = self._programs[row]
            return program if by_program[program] >= _LEAST_WRITES else self._models[row]

        unread = list(filter(self._is_unread, rows))
        all_by_kind = Counter(map(kind, rows))
        unread_by_kind = Counter(map(kind, unread))
        self._in_vain = bytearray(len(self._ends))
        for row in unread:
            least = max(_HABIT * all_by_kind[kind(row)], _LEAST_WRITES)
            self._in_vain[row] = unread_by_kind[kind(row)] >= least

    def with_loss(self, finding: Finding) -> Finding:
        """A copy, if its write was in vain."""
        row = finding.request - self._first
        if row >= len(self._in_vain) or not self._in_vain[row]:
            return finding
        used = max(self._used[row], finding.tokens.read + (finding.lost_tokens or 0))
        left = self._ends[row] - used
        unread = {}
        # The end of a prompt has the shortest lifetime.
        for lifetime, count in sorted(finding.tokens.written.items()):
            unread[lifetime] = max(min(count, left), 0)
            left -= count
        if not any(unread.values()):
            return finding
        return replace(finding, losses=[*finding.losses, Loss("write_unread", unread=unread)])

    def _is_unread(self, row: int) -> bool:
        end = self._ends[row]
        return end - self._used[row] >= max(_NOTABLE_TOKENS, _NOTABLE_SHARE * end)


class UnreadCaches:
    """Stored caches that no request has named. Each was made on purpose, so one is enough for a loss."""

    def __init__(self, most: int) -> None:
        self._costs: LRUCache[int, float | None] = LRUCache(most)

    def book(self, change: CacheChange, dollars: float | None) -> None:
        if change.created_tokens:
            self._costs[change.name] = dollars
        elif change.name in self._costs:
            so_far = self._costs[change.name]
            self._costs[change.name] = None if so_far is None or dollars is None else so_far + dollars

    def use(self, name: int) -> None:
        self._costs.pop(name, None)

    @property
    def count(self) -> int:
        return len(self._costs)

    @property
    def cost(self) -> float | None:
        costs = [cost for cost in self._costs.values() if cost is not None]
        return sum(costs) if len(costs) == self.count else None


def _has_surcharge(model: str, tokens: Tokens) -> bool:
    """One that is not known is assumed."""
    prices = [profile_of(model).lifetime(seconds).write_price for seconds in tokens.written if seconds]
    return any(price is None or price > 1 for price in prices)
