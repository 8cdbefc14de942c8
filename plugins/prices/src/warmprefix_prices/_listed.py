"""List prices from genai-prices, offline, with the rates that it lacks."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from warmprefix.toolkit import find_profile

from ._rates import Rates

_FIELDS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "read": "cache_read_mtok",
    "write": "cache_write_mtok",
    "write_long": "cache_write_1h_mtok",
}
# A model's id on Bedrock, which may be the end of an ARN. A region, or `global`, may come before its maker.
_BEDROCK_ID = re.compile(
    r"(?:^|/)(?:(?P<region>[a-z-]+)\.)?"
    r"(?P<id>(?:anthropic|amazon|openai|meta|mistral|deepseek|qwen|google|nvidia|moonshotai"
    r"|writer|xai|zai)\.[^/]+)$"
)
_HALF_HOUR = 1800
_ANY_SIZE = -1


class _Tier(NamedTuple):
    above_tokens: int
    rates: Rates


def listed_rates(model: str, when: float, input_tokens: int) -> Rates | None:
    # Off-peak prices begin and end on the half hour.
    half_hour = int(when) // _HALF_HOUR * _HALF_HOUR
    for tier in _tiers(model, half_hour):
        if input_tokens > tier.above_tokens:
            return tier.rates
    return None


@lru_cache(maxsize=1024)
def _tiers(model: str, when: int) -> list[_Tier]:
    """The largest prompts first. Empty for an unknown model."""
    found = _look_up(model, when)
    if found is None:
        return []
    prices = {name: getattr(found.model_price, field) for name, field in _FIELDS.items()}
    prices = {name: price for name, price in prices.items() if price is not None}
    if "input" not in prices or "output" not in prices:
        return []

    profile = find_profile(model)
    storage = profile.storage_dollars
    if storage is None and profile.storage_price is not None:
        # No price list has it. It moves with the price of input, in whole cents, whatever the prompt's size.
        storage = round(profile.storage_price * _price_above(prices["input"], _ANY_SIZE), 2)
    starts = {_ANY_SIZE}
    for price in prices.values():
        starts.update(tier.start for tier in getattr(price, "tiers", ()))
    tiers = []
    for start in sorted(starts, reverse=True):
        rates = {name: _price_above(price, start) for name, price in prices.items()}
        rates.setdefault("read", rates["input"])
        if len(profile.lifetimes) > 1 and (long_price := profile.lifetimes[-1].write_price or 0) > 1:
            # genai-prices lacks some, and takes OpenAI's 12-hour writes for 30-minute ones.
            rates.setdefault("write_long", long_price * rates["input"])
        tiers.append(_Tier(start, Rates(**rates, storage=storage)))
    return tiers


def _look_up(model: str, when: int) -> Any:
    import genai_prices  # Here, since it takes a third of a second.

    moment = datetime.fromtimestamp(when, UTC)
    seller, names = _listed_as(model)
    for name in names:
        with suppress(LookupError):
            return genai_prices.calc_price(
                genai_prices.Usage(), name, provider_id=seller, genai_request_timestamp=moment
            )
    return None


def _listed_as(model: str) -> tuple[str | None, list[str]]:
    """The seller, and the names to try. Resellers spell a model's name in ways of their own."""
    on_bedrock = _BEDROCK_ID.search(model)
    if on_bedrock is None:
        return "openrouter" if "/" in model else None, [model]
    id = on_bedrock["id"]
    if on_bedrock["region"] == "global":
        return "aws", [f"global.{id}"]
    return "aws", [f"us.{id}", id]  # The list has one regional price, but not under every region's prefix.


def _price_above(price: Any, start: int) -> float:
    """`price` is a number, or a base price with tiers."""
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    if reached:
        return float(reached[-1])
    return float(getattr(price, "base", price))
