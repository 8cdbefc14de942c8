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
    remarks = []
    if 0 < saving.unpriced_requests < saving.requests:
        remarks.append(f", leaving out {count(saving.unpriced_requests, 'request')} of unknown cost")
    if saving.processes > 1:
        remarks.append(f". What its {saving.processes:,} processes would read of each other's writes is not known")
    return f"Estimate: {flag} would have {_outcome(saving)} on this run{''.join(remarks)}."


def _outcome(saving: Saving) -> str:
    is_whole = saving.processes == 1
    saved = "saved about" if is_whole else "saved at least"
    if saving.dollars > saving.margin:
        return f"{saved} {dollars(saving.dollars)}"
    if saving.unpriced_requests == saving.requests and saving.unpriced_tokens > 0:
        return f"{saved} {saving.unpriced_tokens:,} uncached tokens (price unknown)"
    if saving.unpriced_requests == saving.requests or not is_whole:
        return "saved an unknown amount"
    return f"cost about {dollars(-saving.dollars)} more" if saving.dollars < -saving.margin else "saved nothing"
