"""This process's claims. Requests only leave messages, and one thread makes, renews and ends the claims."""

import _thread
import math
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.util import Finalize
from queue import Empty, SimpleQueue
from weakref import WeakKeyDictionary

from warmprefix.toolkit import PrefixWrites, Table

from . import _commands
from ._address import Address
from ._commands import CLAIM_SECONDS, Command
from ._line import Line

_POLL_SECONDS = 0.05
_RENEWAL_SECONDS = CLAIM_SECONDS / 4
_EXIT_SECONDS = 0.8

Go = Callable[[bool, int], None]

_remark_at = Table[float](16_384)
"""For each prefix that this process has marked as warm: when the mark is worth renewing."""


class _Claim:
    def __init__(self, writes: PrefixWrites, seconds: float, go: Go) -> None:
        writer = secrets.randbits(63) + 1
        self.command = _commands.claim(writer, writes)
        self.withdrawal = partial(_commands.withdraw, writer, writes.entries)
        self.due = time.monotonic()
        self._waits_until = self.due + seconds
        self._was_behind = False
        self._go = go

    def take_answer(self, warm_size: int | None) -> None:
        now = time.monotonic()
        self._was_behind |= warm_size is None
        if warm_size is not None or now >= self._waits_until:
            self.let_go(warm_size or 0)
        else:
            self.due = now + _POLL_SECONDS

    def let_go(self, warm_size: int = 0) -> None:
        """From now on it is asked for only to renew it, or to take what has become free."""
        self._go(self._was_behind, warm_size)
        self._waits_until = -math.inf
        self.due = time.monotonic() + _RENEWAL_SECONDS


class Board:
    """A `TwinBoard`. `SimpleQueue.put` and `_thread` take no lock, so they are safe in finalisers and interrupts."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._line = Line(address)
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._serving = threading.Lock()
        self._is_closed = False
        self._has_ended = threading.Event()
        # Only the board's thread uses these.
        self._claims: WeakKeyDictionary[PrefixWrites, _Claim] = WeakKeyDictionary()
        self._unsent: list[Command] = []

    # In any thread.

    def claim(self, writes: PrefixWrites, seconds: float, go: Go) -> None:
        self._post(partial(self._begin, writes, seconds, go))
        # Checked afterwards, so that a message which comes too late for the thread leaves nobody waiting.
        if self._is_closed or self._line.is_down:
            go(False, 0)

    def release(self, writes: PrefixWrites, cached: bool) -> None:
        self._post(partial(self._end, writes, cached))

    def close(self) -> None:
        """Lets every request go, and withdraws its claim."""
        self._is_closed = True
        self._inbox.put(lambda: None)

    def _post(self, message: Callable[[], None]) -> None:
        if self._is_closed:
            return
        self._inbox.put(message)
        if not self._serving.locked():
            try:
                _thread.start_new_thread(self._serve, ())
            except RuntimeError:  # The interpreter is shutting down.
                self.close()

    def _finish(self) -> None:
        """At exit, the last releases may not have been sent yet."""
        self.close()
        if not self._line.is_down:
            self._has_ended.wait(_EXIT_SECONDS)

    # In the board's thread.

    def _serve(self) -> None:
        if not self._serving.acquire(blocking=False):
            return
        at_exit = Finalize(None, self._finish, exitpriority=0)  # `atexit` would miss multiprocessing's children.
        try:
            self._line.open()
            while not self._is_closed:
                self._line.probe_if_due()
                self._read_inbox(self._seconds_to_rest())
                self._exchange()
        finally:
            self._end_all()
            self._line.close()
            self._has_ended.set()
            at_exit.cancel()

    def _seconds_to_rest(self) -> float:
        due = min([self._line.probe_at, *(claim.due for claim in self._claims.values())])
        return min(max(due - time.monotonic(), 0), threading.TIMEOUT_MAX)

    def _read_inbox(self, seconds: float) -> None:
        with suppress(Empty):
            self._inbox.get(timeout=seconds)()
        for _ in range(self._inbox.qsize()):
            self._inbox.get()()

    def _begin(self, writes: PrefixWrites, seconds: float, go: Go) -> None:
        self._claims[writes] = _Claim(writes, seconds, go)

    def _end(self, writes: PrefixWrites, cached: bool) -> None:
        claim = self._claims.pop(writes, None)
        if claim:
            claim.let_go()
        if cached:
            self._mark_warm(writes, is_new=claim is not None)
        elif claim:
            self._unsent.append(claim.withdrawal())

    def _mark_warm(self, writes: PrefixWrites, *, is_new: bool) -> None:
        """A request that wrote nothing worth a wait only renews our marks, and those only when they are half spent."""
        now = time.monotonic()
        for key in writes.entries:
            if is_new or now >= (_remark_at.get(key) or math.inf):
                self._unsent.append(_commands.mark_warm(key, writes.lifetime))
                _remark_at.put(key, now + writes.lifetime / 2)

    def _exchange(self) -> None:
        now = time.monotonic()
        due = [claim for claim in self._claims.values() if claim.due <= now]
        ends, self._unsent = self._unsent, []
        answers = self._line.exchange([*ends, *(claim.command for claim in due)])
        if answers is None:
            for claim in self._claims.values():
                claim.let_go()
            return
        for claim, answer in zip(due, answers[len(ends) :], strict=True):
            claim.take_answer(answer)

    def _end_all(self) -> None:
        self._is_closed = True
        self._read_inbox(0)
        for writes in list(self._claims):
            self._end(writes, cached=False)
        self._exchange()
