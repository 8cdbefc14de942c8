"""A limit on what one conversation may spend."""

import math

from warmprefix import ConfigError, Request, Usage, WarmprefixError, hookimpl
from warmprefix.toolkit import BYTES_PER_TOKEN, CacheStorage, Outgoing, Policy, tokens_of

from ._prices import Prices


class BudgetError(WarmprefixError):
    """A `Budget` has refused a request, so nothing was sent."""


class Budget(Policy):
    """Pass it in `plugins=[...]`, at each load too. It limits each conversation by itself, together with its forks.

    It counts every request from when it is first given, and its spending is saved with the conversation. Requests
    that have begun are not stopped, so the last ones may pass the limit. What is not reported counts at an estimate.
    """

    def __init__(self, dollars: float, *, prices: Prices | None = None) -> None:
        """Requests are refused once `dollars` are spent. `prices` has your own rates."""
        try:
            self._dollars = float(dollars)
        except (TypeError, ValueError):
            self._dollars = math.nan
        if isinstance(dollars, bool | str) or not self._dollars >= 0:
            raise ConfigError(f"A Budget cannot be {dollars!r}. Give a number of dollars, 0 or more.")
        self._prices = prices or Prices()

    @hookimpl
    def register_policies(self) -> list[Policy]:
        """Announce itself."""
        return [self]

    def before_request(self, outgoing: Outgoing) -> None:
        """Raise `BudgetError` if the budget is spent, or if the model has no price."""
        spent = outgoing.saved.get("dollars", 0.0)
        if spent >= self._dollars:
            raise BudgetError(
                f"This conversation has spent ${spent:.4f} of its budget of ${self._dollars:g}. Nothing was sent. "
                "Open it with a larger Budget to go on."
            )
        if self._prices.rates(outgoing.model, like=outgoing.like) is None:
            raise BudgetError(
                f"{outgoing.model} has no known price, so a budget cannot be kept. Nothing was sent. "
                "Give its rates with Budget(prices=Prices({...})), or name a model that it is like in Config(models=)."
            )

    def after_request(self, outgoing: Outgoing, cost: Usage | CacheStorage, output_bytes: int) -> None:
        """Add the cost to what is spent."""
        if isinstance(cost, CacheStorage):
            dollars = self._of_storage(outgoing, cost)
        else:
            dollars = self._of_usage(outgoing, _with_estimates(cost, outgoing.request, output_bytes))
        outgoing.saved["dollars"] = outgoing.saved.get("dollars", 0.0) + dollars

    def _of_usage(self, outgoing: Outgoing, usage: Usage) -> float:
        charge = self._prices.charge(usage, outgoing.model, like=outgoing.like, lifetime=outgoing.lifetime)
        if not charge.unpriced:
            return charge.paid
        # A model, speed or tier that has no price counts at the usual rates of the model that was asked for.
        counts = usage.model_dump(include={name for name in Usage.model_fields if name.endswith(("_tokens", "_ttl"))})
        usual = self._prices.charge(Usage(**counts), outgoing.model, like=outgoing.like, lifetime=outgoing.lifetime)
        return max(charge.paid, usual.paid)

    def _of_storage(self, outgoing: Outgoing, storage: CacheStorage) -> float:
        tokens = storage.created_tokens
        dollars = self._prices.storage_cost(outgoing.model, None, tokens, storage.token_seconds, like=outgoing.like)
        return self._of_usage(outgoing, Usage(input_tokens=tokens)) if dollars is None else dollars


def _with_estimates(usage: Usage, request: Request, output_bytes: int) -> Usage:
    """A prompt that was not counted is taken as uncached, and a reply as what came of it."""
    estimates = {}
    if not usage.input_observed:
        texts = [request.system, *(tool.model_dump_json() for tool in request.tools if not tool.defer)]
        parts = (part for message in request.messages for part in message.parts)
        estimates["input_tokens"] = sum(len(text.encode()) for text in texts) // BYTES_PER_TOKEN + tokens_of(parts)
    if not usage.output_observed:
        estimates["output_tokens"] = max(usage.output_tokens, output_bytes // BYTES_PER_TOKEN)
    return usage.model_copy(update=estimates)
