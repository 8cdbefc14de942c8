"""Letting policies refuse a request of any kind, and telling them what it cost."""

import logging
from collections import Counter

from .._contracts import Request
from .._events import CacheFallback, CacheStorage, RequestKind
from .._policy import Outgoing, Policy
from .._usage import Usage
from .plugins import kind_of
from .session import Reporter, Session

logger = logging.getLogger("warmprefix")


class Oversight:
    """Making one asks each policy, and raises whatever one of them refuses the request with."""

    def __init__(self, session: Session, report: Reporter, kind: RequestKind, request: Request) -> None:
        self._report = report
        self._lock = session.policy_values.lock
        self._views: list[tuple[Policy, Outgoing]] = []
        seen: Counter[str] = Counter()
        for policy in filter(_oversees, session.resources.policies):
            name = kind_of(policy)
            seen[name] += 1
            with self._lock:
                view = Outgoing(
                    conversation=report.stamp["conversation"],
                    model=report.stamp["model"],
                    like=report.stamp["like"],
                    kind=kind,
                    request=request,
                    lifetime=session.resources.adapter.lifetime(request.prompt_cache),
                    saved=session.policy_values.by_policy.setdefault(f"{name} {seen[name]}", {}),
                )
                policy.before_request(view)
            self._views.append((policy, view))

    def report(self, event: CacheFallback | CacheStorage) -> None:
        """For the events of `attach`."""
        if isinstance(event, CacheStorage):
            self.count(event, 0)
        self._report(event)

    def count(self, cost: Usage | CacheStorage, output_bytes: int) -> None:
        for policy, view in self._views:
            try:
                with self._lock:
                    policy.after_request(view, cost, output_bytes)
            except Exception:  # The reply is paid for, so it must be kept.
                logger.exception("after_request of the policy %r failed", policy)


def _oversees(policy: Policy) -> bool:
    kind = type(policy)
    return kind.before_request is not Policy.before_request or kind.after_request is not Policy.after_request
