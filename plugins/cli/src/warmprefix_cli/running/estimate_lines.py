"""The lines that end the report of a run."""

from warmprefix_prices import Prices

from ..explaining.saving import Saving
from ..output.saving_line import saving_line
from .estimate import OPTIMIZE, PIN_SYSTEM, read_saving


def estimate_lines(run_folder: str, prices: Prices) -> list[str]:
    """Pinning has a price, so it is named only where it would have saved more."""
    optimized, pinned = (read_saving(run_folder, flag, prices) for flag in (OPTIMIZE, PIN_SYSTEM))
    lines = [saving_line(OPTIMIZE, optimized)] if optimized.requests else []
    if pinned.beats(optimized) and pinned.beats(Saving()):
        lines.append(saving_line(PIN_SYSTEM, pinned))
    return lines
