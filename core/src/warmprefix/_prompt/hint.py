"""The cache hint of a request: which of its prefixes are worth an entry."""

import hashlib
from functools import lru_cache

from .._adapter import Adapter
from .._contracts import PromptCacheHint
from .._layers import in_order, join
from .._model import trusted
from .._profile import ModelProfile
from .._state.records import Prefix
from .._state.state import State
from .._usage import BYTES_PER_TOKEN
from .compaction import size_of
from .plan_input import PlanInput, is_dynamic

_USUAL_MINIMUM_TOKENS = 1024


def least_worth_sharing(profile: ModelProfile) -> int:
    """In bytes. Where a provider's minimum is not known, a short prompt is still not worth a wait."""
    return (profile.min_cache_tokens or _USUAL_MINIMUM_TOKENS) * BYTES_PER_TOKEN


def has_expired(state: State, adapter: Adapter, hint: PromptCacheHint, now: float) -> bool:
    """Whether the last request's entry may be gone."""
    return now - state.used_at > adapter.lifetime(hint)


def stable_hint(state: State, prefix: Prefix, adapter: Adapter, given: PlanInput) -> PromptCacheHint:
    """The hint without the history."""
    cache = state.setup.config.prompt_cache
    whose = (adapter.identity, adapter.model, cache.scope)
    dynamic = [layer for layer in given.layers.values() if is_dynamic(state, layer)]
    return trusted(
        PromptCacheHint,
        enabled=cache.enabled,
        stable_system_prompt=prefix.system,
        dynamic_system_prompt=join(in_order(dynamic), "system") if dynamic else "",
        stable_prefix_key=_key(*whose, prefix.digest),
        ttl_seconds=given.ttl_seconds,
        refused=given.refused,
        stable_end=len(prefix.user_messages),
        shared_prefix_key=_key(*whose, prefix.shared_digest) if prefix.checkpoint else "",
        shared_system_prompt=prefix.shared_system,
        shared_end=1 if prefix.shared_user_text else 0,
    )


@lru_cache(maxsize=256)
def _key(*parts: str) -> str:
    # Length prefixes keep one field from passing for the start of the next.
    fields = "".join(f"{len(field)}:{field}" for field in parts)
    return hashlib.sha256(fields.encode(errors="surrogatepass")).hexdigest()


def with_history(
    hint: PromptCacheHint, state: State, adapter: Adapter, given: PlanInput, previous: int, end: int
) -> PromptCacheHint:
    """`previous` and `end` count the messages of the last request and of this one."""
    if not state.setup.config.prompt_cache.history:
        return hint
    ends = {"previous_end": previous}
    if given.is_ask:
        # Nothing will repeat the question, and after a summary nothing will repeat the history either.
        ends["current_end"] = 0 if given.is_summary else len(state.messages)
    else:
        ends["current_end"] = end
        if end > len(state.messages) and _may_branch(hint, state, adapter, given, previous):
            ends["branch_end"] = len(state.messages)
    return hint.model_copy(update={name: hint.stable_end + count for name, count in ends.items() if count})


def _may_branch(hint: PromptCacheHint, state: State, adapter: Adapter, given: PlanInput, previous: int) -> bool:
    """Whether much of the history is not cached, while other conversations may go on from it too."""
    expired = bool(state.used_at) and has_expired(state, adapter, hint, given.time)
    if state.has_sent and not (expired and given.turn > state.turn):
        return False
    uncached = state.messages if expired else state.messages[previous:]
    return size_of(uncached) >= least_worth_sharing(adapter.profile)
