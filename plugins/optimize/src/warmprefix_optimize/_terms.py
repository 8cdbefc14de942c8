"""The learner's terms for one request, from the model's profile and the format's rules."""

from warmprefix.toolkit import BYTES_PER_TOKEN, Marking

from ._learner import Outline, Terms
from ._prompt import Prompt
from ._stored import Storage
from ._target import usual_seconds

# For a model that is not in the table.
_USUAL_WRITE_PRICE = 1.25
_USUAL_READ_PRICE = 0.1

_AUTOMATIC_ENTRIES = 8
_ANY_REACH = 2**31


def terms_of(prompt: Prompt, outline: Outline) -> Terms:
    api, marking = prompt.target.format, prompt.marking
    profile, usual = api.profile, usual_seconds(api)
    read_price = _USUAL_READ_PRICE if profile.read_price is None else profile.read_price
    least_size = profile.min_cache_tokens * BYTES_PER_TOKEN
    if marking is None:
        # The server caches by itself. The plan then only says what is warm, for twins and estimates.
        return Terms({usual: 1}, read_price, least_size, _AUTOMATIC_ENTRIES)
    if prompt.is_as_given:
        end_marker = usual if marking.marks_end and marking.end_marker is None else marking.end_marker
        reach = marking.reach or _ANY_REACH  # In doubt, the caller's own markers get the credit.
        return Terms({usual: 1}, read_price, least_size, budget=0, reach=reach, end_marker=end_marker)

    def write_price(seconds: int) -> float:
        return profile.lifetime(seconds).write_price or _USUAL_WRITE_PRICE

    lifetimes = _lifetimes(marking, prompt.storage)
    write_prices = {seconds: write_price(seconds) for seconds in lifetimes}
    if len(lifetimes) == 1:
        # A lifetime that the user has chosen is paid for gladly, so only the usual price counts against it.
        write_prices = {lifetimes[0]: write_price(usual)}

    end_marker = marking.end_marker
    if marking.marks_end and outline.end and outline.blocks[outline.end.block].markers:
        end_marker = lifetimes[0]  # The server's own counts beside the caller's.
    longest = max((lifetime.seconds for lifetime in profile.lifetimes), default=usual)
    return Terms(
        write_prices=write_prices,
        read_price=read_price,
        least_size=least_size,
        budget=marking.budget,
        reach=marking.reach,
        takes_cuts=marking.takes_cuts,
        outlives_read=marking.outlives_read,
        end_marker=end_marker,
        held_seconds=longest if prompt.storage.is_thread else None,
    )


def _lifetimes(marking: Marking, storage: Storage) -> tuple[int, ...]:
    """No marker may outlast those that the server holds. Where they are not known, they may be the shortest."""
    if not storage.continues:
        return marking.lifetimes
    if storage.held is None:
        return marking.lifetimes[:1]
    longest = storage.held.longest_seconds or marking.lifetimes[-1]
    return tuple(seconds for seconds in marking.lifetimes if seconds <= longest) or (longest,)
