"""The input tokens over time, in periods that widen so that there are never many."""

from dataclasses import dataclass, field, replace

from ..explaining.findings import Finding

_MOST_PERIODS = 72
# In seconds. Each is a multiple of the one before, and after the last they double.
_WIDTHS = (1, 5, 15, 30, 60, 120, 600, 1800, 3600, 10_800, 21_600, 43_200, 86_400)


@dataclass(slots=True)
class Period:
    requests: int = 0
    misses: int = 0
    read: int = 0
    written: int = 0
    plain: int = 0

    def add(self, other: "Period") -> None:
        self.requests += other.requests
        self.misses += other.misses
        self.read += other.read
        self.written += other.written
        self.plain += other.plain

    @property
    def hit_ratio(self) -> float | None:
        sent = self.read + self.written + self.plain
        return self.read / sent if sent else None


@dataclass
class History:
    width: int = _WIDTHS[0]
    periods: dict[int, Period] = field(default_factory=dict)
    """By their start, in widths since the epoch."""

    def copy(self) -> "History":
        return History(self.width, {key: replace(period) for key, period in self.periods.items()})

    def add(self, finding: Finding) -> None:
        if finding.time is None:
            return
        key = int(finding.time // self.width)
        is_new = key not in self.periods
        period = Period(requests=1, misses=int(finding.has_lost))
        if finding.reported and not finding.estimated:
            tokens = finding.tokens
            period.read, period.written, period.plain = tokens.read, tokens.all_written, tokens.plain
        if not is_new:
            self.periods[key].add(period)
            return
        self.periods[key] = period
        while max(self.periods) - min(self.periods) >= _MOST_PERIODS:
            self._widen()

    def _widen(self) -> None:
        wider = next((width for width in _WIDTHS if width > self.width), 2 * self.width)
        merged: dict[int, Period] = {}
        for key, period in self.periods.items():
            merged.setdefault(key * self.width // wider, Period()).add(period)
        self.width = wider
        self.periods = merged
