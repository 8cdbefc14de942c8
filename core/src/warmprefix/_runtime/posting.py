"""The adapter's I/O as effects, and the retries without a refused cache feature."""

from dataclasses import replace
from functools import partial
from typing import Any

from .._adapter import Adapter, Report
from .._attempt import Attempt
from .._contracts import Reply, Request
from .._events import CacheFallback
from .._prompt.plan_input import PlanInput
from .._threads import in_own_thread
from .effects import Effect, Flow


def attach(
    adapter: Adapter, body: dict[str, Any], request: Request, attempt: Attempt, report: Report
) -> Flow[dict[str, Any] | None]:
    """The body to post; None when a stored cache has served a prewarm."""
    if getattr(adapter.attach, "__func__", None) is Adapter.attach:
        return body

    def run() -> dict[str, Any] | None:
        with attempt:
            return adapter.attach(body, request, report)

    attached: dict[str, Any] | None = yield Effect(run, partial(in_own_thread, run))
    return attached


def post(adapter: Adapter, body: dict[str, Any], attempt: Attempt) -> Flow[Reply]:
    def call() -> Reply:
        with attempt:
            return adapter.decode(adapter.call(body))

    async def acall() -> Reply:
        with attempt:
            return adapter.decode(await adapter.acall(body))

    reply: Reply = yield Effect(call, acall)
    return reply


class Fallbacks:
    """The cache features that one request has gone without. Each is dropped once."""

    def __init__(self, adapter: Adapter, attempt: Attempt) -> None:
        self._adapter = adapter
        self._attempt = attempt
        self._tried: list[CacheFallback] = []

    def after(self, error: Exception) -> CacheFallback | None:
        """What to retry without, if the error refuses a feature that has not been dropped yet."""
        with self._attempt:
            fallback = self._adapter.recover(error)
        if fallback is None or fallback.feature in self._features:
            return None
        self._tried.append(fallback)
        return fallback

    def applied_to(self, given: PlanInput) -> PlanInput:
        return replace(
            given,
            fell_back=True,
            drop_bound=given.drop_bound or "bound_blocks" in self._features,
            drop_provider_blocks="provider_blocks" in self._features,
        )

    def retract(self) -> None:
        """The request failed all the same, so no feature was shown to be the cause."""
        with self._attempt:
            for fallback in self._tried:
                self._adapter.retract(fallback)

    @property
    def _features(self) -> list[str]:
        return [fallback.feature for fallback in self._tried]
