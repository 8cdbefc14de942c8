"""What a request cost, and what each of its losses did."""

from typing import NamedTuple

from warmprefix_prices import Prices, Rates

from .findings import Finding, Tokens


class Cost(NamedTuple):
    """In dollars; None is unknown."""

    paid: float | None
    without_caching: float | None
    losses: list[float | None]
    """One for each of the finding's."""
    unpriced: tuple[str, ...] = ()
    """The calls that have no rate, by the names under which to give one."""
    paid_at_least: float = 0.0
    """For the others."""

    @property
    def lost(self) -> float | None:
        if self.without_caching is None or None in self.losses:
            return None
        return sum(loss or 0 for loss in self.losses)


def price(rates: Rates, tokens: Tokens) -> float:
    return rates.request_cost(tokens.input, tokens.output, read=tokens.read, written=tokens.written)


def rates_of(finding: Finding, prices: Prices) -> Rates | None:
    """Those of the call that read the prompt, which is where a miss is paid for."""
    tokens = finding.tokens
    return prices.rates(finding.model, finding.time, tokens.input, like=finding.like, usage=tokens.usage)


def bill_for(finding: Finding, prices: Prices, rates: Rates | None) -> Cost:
    """Each call of the request is priced at its own rates. `rates` are those of `rates_of`."""
    usage = finding.tokens.usage
    cost = cost_of(finding, rates)
    if usage is None or finding.verdict == "failed":
        return cost

    lifetime = finding.tokens.lifetime
    charge = prices.charge(usage, finding.model, finding.time, like=finding.like, lifetime=lifetime)
    paid = charge.paid if finding.reported else None
    if charge.unpriced:
        return Cost(None, None, cost.losses, charge.unpriced, paid or 0)
    return Cost(paid, 0 if finding.is_ping else charge.without_caching, cost.losses)


def cost_of(finding: Finding, rates: Rates | None) -> Cost:
    """With all its tokens at these rates."""
    if finding.verdict == "failed":
        return Cost(0, 0, [])
    if rates is None:
        return Cost(None, None, [None] * len(finding.losses), (finding.model,))
    tokens = finding.tokens
    paid = price(rates, tokens) if finding.reported else None
    # Without a cache, there would have been no ping.
    without_caching = 0 if finding.is_ping else rates.request_cost(tokens.input, tokens.output)
    return Cost(paid, without_caching, _loss_costs(finding, rates))


def _loss_costs(finding: Finding, rates: Rates) -> list[float | None]:
    """Mend the causes one after another, and see by how much each lowers the price."""
    costs: list[float | None] = []
    tokens = finding.tokens
    for loss in finding.losses:
        if loss.tokens is None:
            costs.append(None)
        elif finding.recreated_cache:
            costs.append(rates.request_cost(loss.tokens))
        else:
            mended = _reading_more(tokens, loss.tokens)
            if loss.cause == "instructions_uncached":
                mended = mended._replace(written=tokens.written)  # They were plain input, after the writes.
            costs.append(price(rates, tokens) - price(rates, mended) - _write_premium(rates, loss.unwritten))
            tokens = mended
    return costs


def _reading_more(tokens: Tokens, more: int) -> Tokens:
    """What is read comes first in the prompt, where the long lifetimes are written."""
    written = {}
    left = more
    for lifetime, count in sorted(tokens.written.items(), reverse=True):
        written[lifetime] = max(count - left, 0)
        left = max(left - count, 0)
    return tokens._replace(read=tokens.read + more, written=written)


def _write_premium(rates: Rates, tokens: int) -> float:
    shortest_lifetime = 0
    return rates.request_cost(tokens, written={shortest_lifetime: tokens}) - rates.request_cost(tokens)
