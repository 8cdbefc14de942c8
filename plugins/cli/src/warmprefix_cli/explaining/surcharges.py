"""The part of a loss that lies in the price of writing, and not in a missed read."""

from warmprefix_prices import Rates

from .costs import Cost
from .findings import Finding, Loss

_SHORT = 300
_LONG = 3600


def with_surcharges(cost: Cost, finding: Finding, rates: Rates | None) -> Cost:
    if rates is None or not finding.losses:
        return cost
    losses = [_adjusted(amount, loss, rates) for amount, loss in zip(cost.losses, finding.losses, strict=True)]
    return cost._replace(losses=losses)


def _adjusted(amount: float | None, loss: Loss, rates: Rates) -> float | None:
    if amount is None:
        return None
    if loss.unread:
        return _surcharge(loss.unread, rates)
    if loss.lengthened:
        extra = _surcharge({_LONG: loss.lengthened}, rates) - _surcharge({_SHORT: loss.lengthened}, rates)
        return max(amount - extra, 0)
    return amount


def _surcharge(written: dict[int, int], rates: Rates) -> float:
    tokens = sum(written.values())
    return rates.request_cost(tokens, written=written) - rates.request_cost(tokens)
