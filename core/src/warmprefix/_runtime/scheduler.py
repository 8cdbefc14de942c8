"""The one scheduler behind every conversation's keep-warm pings."""

import asyncio
import heapq
import threading
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass, field

from .._memory import on_fork, on_reset

Job = Callable[[], futures.Future[None] | None]
"""Does its work and returns None, or starts it on an event loop and returns its future. It must not raise."""

_MOST_THREADS = 32


@dataclass(order=True)
class Timer:
    due: float
    job: Job | None = field(compare=False)

    def cancel(self) -> None:
        self.job = None


class _Scheduler:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._timers: list[Timer] = []
        self._sweep_at = 0
        self._has_thread = False
        self._blocking_jobs = 0
        self._on_loops: set[futures.Future[None]] = set()

    def add(self, timer: Timer) -> None:
        with self._changed:
            if len(self._timers) > self._sweep_at:
                # A busy conversation cancels a timer at every step.
                self._timers = sorted(other for other in self._timers if other.job)
                self._sweep_at = 2 * len(self._timers) + 64
            heapq.heappush(self._timers, timer)
            if not self._has_thread:
                self._has_thread = True
                _start_thread(self._serve)
            elif self._timers[0] is timer:
                self._changed.notify_all()

    def clear(self) -> None:
        with self._changed:
            self._timers.clear()
            self._changed.notify_all()

    def _next_due(self) -> float | None:
        while self._timers and self._timers[0].job is None:
            heapq.heappop(self._timers)
        return self._timers[0].due if self._timers else None

    def _take_due(self) -> Job | None:
        due = self._next_due()
        if due is None or due > time.time():
            return None
        job = heapq.heappop(self._timers).job
        self._blocking_jobs += job is not None
        return job

    def _serve(self) -> None:
        with self._changed:
            while self._timers:
                due = self._timers[0].due
                if due > time.time():
                    self._changed.wait(due - time.time())
                elif self._blocking_jobs >= _MOST_THREADS:
                    self._changed.wait()
                else:
                    job = self._take_due()
                    if job:
                        _start_thread(self._run, job)  # One slow provider must not make other pings late.
            self._has_thread = False

    def _run(self, job: Job) -> None:
        try:
            future = job()
            if future:
                self._on_loops.add(future)
                future.add_done_callback(self._on_loops.discard)
        finally:
            with self._changed:
                self._blocking_jobs -= 1
                self._changed.notify_all()

    def run_due(self) -> float | None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: not self._blocking_jobs)  # The thread may have been quicker.
                job = self._take_due()
                if job is None:
                    return self._next_due()
            self._run(job)

    async def arun_due(self) -> float | None:
        self.run_due()
        for future in list(self._on_loops):
            await asyncio.wait([asyncio.wrap_future(future)])
        return self.run_due()


def _start_thread(target: Callable[..., None], *arguments: object) -> None:
    """As a daemon, so that no ping outlives the program or holds up its exit."""
    threading.Thread(target=target, args=arguments, name="warmprefix-pings", daemon=True).start()


_scheduler = _Scheduler()


def _start_afresh() -> None:
    global _scheduler
    _scheduler = _Scheduler()


on_reset(lambda: _scheduler.clear())
on_fork(_start_afresh)  # A child sends none of its parent's pings.


def schedule(due: float, job: Job) -> Timer:
    timer = Timer(due, job)
    _scheduler.add(timer)
    return timer


def run_due_pings() -> float | None:
    """For tests that move the clock: send the pings that are due by `time.time()`, and give the next one's time.

    An async client's pings are only handed to its event loop. `arun_due_pings` waits for those too.
    """
    return _scheduler.run_due()


async def arun_due_pings() -> float | None:
    """As `run_due_pings`, and wait for the pings of async clients."""
    return await _scheduler.arun_due()
