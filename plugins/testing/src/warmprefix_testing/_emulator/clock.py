"""A clock that a test moves forward."""

import threading
from time import time  # Bound here, because tests patch time.time to Emulator.now.

# Added at each stop, so that rounding never leaves the clock just short of it.
MARGIN_SECONDS = 1e-6


class Clock:
    """Real time, plus all that it has been moved."""

    def __init__(self) -> None:
        self._offset = 0.0
        self._lock = threading.Lock()

    def now(self) -> float:
        return time() + self._offset

    def move(self, seconds: float) -> None:
        with self._lock:
            self._offset += seconds


class Advance:
    """One move of a clock, made in steps so that timers fire at their own times."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock = clock
        self._left = seconds
        self._last_stop: float | None = None
        self._arrived = False

    def step(self, due: float | None) -> bool:
        """Move to `due` if it is on the way, else to the end. Returns whether timers should run again."""
        if self._arrived:
            return False
        # A timer that is still due at the last stop follows another clock, and would hold this one for ever.
        if due is not None and due != self._last_stop:
            gap = max(due - self._clock.now(), 0) + MARGIN_SECONDS
            if gap <= self._left:
                self._clock.move(gap)
                self._left -= gap
                self._last_stop = due
                return True
        self._clock.move(self._left)
        self._arrived = True
        return True
