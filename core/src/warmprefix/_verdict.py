"""The verdict on a reply's cache figures."""

from ._contracts import Verdict
from ._usage import Usage

_HIT_SHARE = 0.8


def judge(
    usage: Usage, *, broke: bool, expected: int | None, expired: bool, minimum: int = 0, slack: int = 0
) -> Verdict:
    """Explain reported cache figures.

    `expected` is the size of the entry that an earlier request should have left: 0 for none, and None for
    one of unknown size. `slack` is how much of it the provider may process again on a hit.
    """
    if broke:
        return "prefix_changed"

    read = usage.cached_input_tokens
    readable = min(expected or 0, usage.input_tokens)
    if read and read >= _HIT_SHARE * readable - slack:
        return "hit"
    if not read and not usage.cache_creation_input_tokens and usage.input_tokens < minimum:
        return "too_short"
    if expected is not None and expected < max(minimum, 1):
        return "cold"
    return "expired" if expired else "provider_miss"
