"""The lines that end the report of a run."""

from warmprefix_prices import Prices

from ..output.wording import count
from ..terminal import dollars
from .estimate import OPTIMIZE, PIN_SYSTEM, Saving, read_saving


def estimate_lines(run_folder: str) -> list[str]:
    """Pinning has a price, so it is named only where it would have saved more."""
    prices = Prices()
    optimized, pinned = (read_saving(run_folder, flag, prices) for flag in (OPTIMIZE, PIN_SYSTEM))
    lines = [_line(OPTIMIZE, optimized)] if optimized.requests else []
    if pinned.beats(optimized) and pinned.beats(Saving()):
        lines.append(_line(PIN_SYSTEM, pinned))
    return lines


def _line(flag: str, saving: Saving) -> str:
    if saving.unpriced_requests == saving.requests:
        outcome = "saved an unknown amount"
        if saving.unpriced_tokens > 0:
            outcome = f"saved about {saving.unpriced_tokens:,} uncached tokens (price unknown)"
        return f"Estimate: {flag} would have {outcome} on this run."

    outcome = "saved nothing"
    if saving.dollars > saving.margin:
        outcome = f"saved about {dollars(saving.dollars)}"
    elif saving.dollars < -saving.margin:
        outcome = f"cost about {dollars(-saving.dollars)} more"
    left_out = f", leaving out {count(saving.unpriced_requests, 'request')} of unknown cost"
    return f"Estimate: {flag} would have {outcome} on this run{left_out if saving.unpriced_requests else ''}."
