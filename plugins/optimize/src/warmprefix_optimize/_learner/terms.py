"""How a provider caches, as far as the learner needs to know."""

from typing import NamedTuple


class Terms(NamedTuple):
    """Prices are in plain input tokens, and sizes in bytes. The rest is as in `Marking`."""

    write_prices: dict[int, float]
    """By the seconds that a new marker may ask for, from the shortest."""
    read_price: float
    least_size: int
    budget: int
    reach: int = 0
    takes_cuts: bool = False
    outlives_read: bool = False
    end_marker: int | None = None
    held_seconds: int | None = None
    """Where markers before the history stay in force in later requests: the lifetime that any other may follow."""

    @property
    def shortest(self) -> int:
        return next(iter(self.write_prices))

    def may_cache(self, size: int) -> bool:
        """Bytes say only roughly how many tokens there are, and a marker that comes too early does no harm."""
        return size >= self.least_size / 2
