"""The sentence on what `--optimize` or `--pin-system` saved, or would have."""

from ..explaining.saving import Saving
from ..terminal import dollars
from .wording import count


def saving_line(flag: str, saving: Saving, *, was_on: bool = False) -> str:
    remarks = []
    if 0 < saving.unpriced_requests < saving.requests:
        remarks.append(f", leaving out {count(saving.unpriced_requests, 'request')} of unknown cost")
    if saving.processes > 1:
        remarks.append(f". What its {saving.processes:,} processes would read of each other's writes is not known")
    ending = f"{_outcome(saving)} on this run{''.join(remarks)}."
    if was_on:
        return f"{flag} {ending}"
    return f"Estimate: {flag} would have {ending}"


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
