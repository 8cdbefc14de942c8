"""What a policy is shown of a conversation."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from .._contracts import PromptCacheHint
from .._messages import Part
from .._model import trusted
from .._policy import Policy, Step
from .._prompt.clearing import carried_parts
from .fallbacks import refusals_of
from .session import Session

_DEFAULT_TTL_SECONDS = {"chat": 300, "subagent": 300, "task": 3600}


def ttl_seconds(session: Session) -> int:
    """The lifetime to ask for: the configuration's, a policy's, or the mode's."""
    setup = session.state.setup
    if setup.config.cache_ttl_override:
        return setup.config.cache_ttl_override
    default = _DEFAULT_TTL_SECONDS[setup.mode]
    for policy, memory in zip(session.resources.policies, session.policy_memory, strict=True):
        if type(policy).default_lifetime is Policy.default_lifetime:
            continue
        wanted = policy.default_lifetime(make_step(session, (), None, default, memory))
        if wanted:
            return wanted
    return default


def last_entry_hint(session: Session, ttl: int) -> PromptCacheHint:
    """For asking the adapter about the entry that the last request left."""
    refused = refusals_of(session.resources.adapter).features()
    return trusted(PromptCacheHint, ttl_seconds=ttl, refused=refused, stored_seconds=session.state.sent.stored_seconds)


def make_step(
    session: Session, input: Sequence[Part], options: Mapping[str, Any] | None, ttl: int, memory: dict[str, Any]
) -> Step:
    state, adapter = session.state, session.resources.adapter
    hint = last_entry_hint(session, ttl)
    terms = adapter.cache_terms(hint, {**session.resources.route.options, **(options or {})})
    knows_last_use = state.used_at and not state.used_since
    caches = state.setup.config.prompt_cache.enabled
    return Step(
        conversation=state.setup.id,
        model=state.setup.model,
        adapter=adapter,
        messages=tuple(session.detached(state.messages)),
        input=tuple(input),
        usage=state.usage,
        prompt_tokens=_prompt_tokens(session),
        max_input_tokens=session.window,
        idle_seconds=time.time() - state.used_at if knows_last_use else None,
        lifetime=adapter.lifetime(hint),
        write_price=terms.write_price,
        renewal_price=terms.renewal_price if caches else None,
        memory=memory,
        prefix_bytes=sum(size for *_, size in state.head),
        carried=carried_parts(state.messages),
        recall_tool=state.setup.recall_tool,
        read_past=session.read_past,
    )


def _prompt_tokens(session: Session) -> int | None:
    state, last = session.state, session.last_send
    if state.is_queued("compact") or state.is_queued("clear"):
        return None
    tokens = last.prompt_tokens if last and last.record is state.sent else state.sent.tokens
    return tokens or None
