"""When to ping, clear and compact. Prices are in units of a plain input token."""

from warmprefix import PromptCacheHint
from warmprefix.toolkit import Step

from ._settings import LEAST_RESULT_TOKENS, Settings
from ._sizes import Sizes, history_tokens, sizes_of

SHORT_LIFETIME = 300
KEPT_RESULTS = 3
RESULTS_SHARE_OF_LIMIT = 0.25

# The most that one wait's pings may cost for each token. A tool nearly always returns, and a user often does not.
_BUDGET_FOR_TOOLS = 0.3
_BUDGET_FOR_USER = 0.2

_USUAL_READ_PRICE = 0.1
_LEAST_WORTH_CLEARING = 20_000  # Below that, results would be lost to save a few percent.

_SHARE_OF_WINDOW = 0.8  # The rest is for the reply, the summary and the error of an estimate.
_SHARE_OF_TIER = 0.7  # Less, since no refusal says that an estimate was too low.
_USUAL_RESULT_TOKENS = 20_000
_LEAST_SHARE_TO_SUMMARISE = 0.25
_MOST_SHARE_TO_KEEP = 0.25
_MOST_STEPS_TO_KEEP = 2


def is_cached(step: Step) -> bool:
    return step.prompt_tokens is None or step.prompt_tokens >= step.adapter.profile.min_cache_tokens


def can_ping_instead(step: Step) -> bool:
    """Whether the provider has short entries that a ping renews."""
    if step.lifetime <= SHORT_LIFETIME or not step.renewal_price:
        return False
    return step.adapter.lifetime(PromptCacheHint(ttl_seconds=SHORT_LIFETIME)) <= SHORT_LIFETIME


def pings_that_pay(step: Step, sizes: Sizes) -> int:
    # On longer lifetimes few waits outlast the entry, and the last wait's pings eat the gain.
    if not step.renewal_price or step.lifetime > SHORT_LIFETIME:
        return 0
    if step.messages[-1].tool_calls:
        return round(_BUDGET_FOR_TOOLS / step.renewal_price)
    if sizes.has_called_tools:
        return round(_BUDGET_FOR_USER / step.renewal_price)
    return 1 if len(sizes.step_ends) > 1 else 0  # Most chats end after their first reply.


def clearing_pays(step: Step, sizes: Sizes, limit: int | None) -> bool:
    """Old results cost a read in every request. Clear them once that has come to the price of writing the rest."""
    results = sizes.results[:-KEPT_RESULTS]
    dead = sum(result.tokens for result in results)
    if dead < _LEAST_WORTH_CLEARING:
        return False
    if step.idle_seconds is not None and step.idle_seconds > step.lifetime:
        return True  # The entry is lost anyway.

    read_price = step.adapter.profile.read_price or _USUAL_READ_PRICE
    rewrite = ((step.write_price or 1.0) - read_price) * (sizes.tokens - dead)
    if limit and read_price * _reads_saved_by_putting_off(sizes, dead, limit) < rewrite:
        return False

    requests = len(sizes.step_ends)
    # A result is dead from the request that brought the third one after it.
    deaths = sizes.results[KEPT_RESULTS:]
    dead_reads = sum(result.tokens * (requests - death.request) for result, death in zip(results, deaths, strict=True))
    return read_price * dead_reads >= rewrite


def _reads_saved_by_putting_off(sizes: Sizes, dead: int, limit: int) -> float:
    """Under a limit, clearing only puts the next summary off: it gains some steps that are below the mean in size."""
    steps_gained = len(sizes.step_ends) * dead / sizes.tokens
    their_size = sizes.tokens - dead / 2
    mean_size = limit / 2
    return steps_gained * (mean_size - their_size)


def token_limit(step: Step, settings: Settings) -> int | None:
    is_chosen = not isinstance(settings.compact, bool) and settings.compact > 0
    limits = [settings.compact] if is_chosen else []
    if step.max_input_tokens:
        limits.append(int(_SHARE_OF_WINDOW * step.max_input_tokens))
    if settings.recall and not is_chosen:
        limits += (int(_SHARE_OF_TIER * tier.above_tokens) for tier in step.adapter.profile.price_tiers)
    return min(limits, default=None)


def room_on_arrival(step: Step, settings: Settings) -> int | None:
    """The tokens that one step's results share. None if they are cut only where they do not fit."""
    if not settings.recall and settings.max_result_tokens is None:
        return None
    room = settings.max_result_tokens or _USUAL_RESULT_TOKENS
    limit = token_limit(step, settings)
    if limit:
        room = min(room, int(RESULTS_SHARE_OF_LIMIT * limit))
    return max(room, LEAST_RESULT_TOKENS)


def compaction_is_due(step: Step, input_tokens: int, limit: int) -> bool:
    if history_tokens(step) + input_tokens <= limit:
        return False
    # Where the prefix or the last steps are what is large, a summary at every step would gain nothing.
    sizes = sizes_of(step)
    kept = steps_to_keep(sizes, input_tokens, limit)
    if step.messages and step.messages[-1].tool_calls:
        kept = max(kept, 1)  # Open calls are never summarised away.
    return sizes.tokens - sizes.staying - sizes.of_last_steps(kept) >= _LEAST_SHARE_TO_SUMMARISE * limit


def steps_to_keep(sizes: Sizes, input_tokens: int, limit: int) -> int:
    room = _MOST_SHARE_TO_KEEP * limit - input_tokens
    fitting = (steps for steps in range(_MOST_STEPS_TO_KEEP, 0, -1) if sizes.of_last_steps(steps) <= room)
    return min(next(fitting, 0), max(len(sizes.step_ends) - 1, 0))
