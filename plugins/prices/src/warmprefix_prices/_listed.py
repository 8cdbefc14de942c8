"""List prices from genai-prices, offline, with the rates that it lacks."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from warmprefix.toolkit import ModelProfile, find_profile

from ._names import Listing, listings
from ._rates import Rates

_FIELDS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "read": "cache_read_mtok",
    "write": "cache_write_mtok",
    "write_long": "cache_write_1h_mtok",
}
# By maker and region. It applies to every kind of token.
_REGION_FACTORS = {("anthropic", "us"): 1.1}
_WORD = re.compile(r"\d*[a-z]+")
# What a name may add to a listed one, and still be that model.
_SAME_MODEL_WORDS = {"latest", "preview", "exp", "v", "default", "customtools"}
_HALF_HOUR = 1800
_ANY_SIZE = -1


class Terms(NamedTuple):
    """How a call was served. None is the standard way."""

    speed: str | None = None
    tier: str | None = None
    region: str | None = None

    def name(self, model: str) -> str:
        """Such as `claude-opus-5 (fast, us)`."""
        words = ", ".join(filter(None, self))
        return f"{model} ({words})" if words else model


class _Step(NamedTuple):
    above_tokens: int
    rates: Rates | None


def listed_rates(model: str, seller: str | None, terms: Terms, when: float, input_tokens: int) -> Rates | None:
    # Off-peak prices begin and end on the half hour.
    half_hour = int(when) // _HALF_HOUR * _HALF_HOUR
    for step in _steps(model, seller, terms, half_hour):
        if input_tokens > step.above_tokens:
            return step.rates
    return None


@lru_cache(maxsize=1024)
def _steps(model: str, seller: str | None, terms: Terms, when: int) -> list[_Step]:
    """The largest prompts first. Empty where there is no price."""
    moment = datetime.fromtimestamp(when, UTC)
    listed = _look_up(model, seller)
    profile = find_profile(model)
    factor = _REGION_FACTORS.get((profile.maker or "", terms.region)) if terms.region else 1.0
    if listed is None or factor is None:
        return []
    standard = _by_name(listed.get_prices(moment))
    prices = _on_terms(listed, standard, terms, moment)
    if "input" not in prices or "output" not in prices:
        return []

    storage = _storage_rate(profile, standard["input"])
    own_starts = _starts(prices)
    steps = []
    for start in sorted(own_starts | _starts(standard), reverse=True):
        if start not in own_starts:
            # Long prompts cost more, and the list does not say how much on these terms.
            steps.append(_Step(start, None))
            continue
        rates = {name: factor * _price_above(price, start) for name, price in prices.items()}
        rates.setdefault("read", rates["input"])
        if len(profile.lifetimes) > 1 and (long_price := profile.lifetimes[-1].write_price or 0) > 1:
            # genai-prices lacks some, and takes OpenAI's 12-hour writes for 30-minute ones.
            rates.setdefault("write_long", long_price * rates["input"])
        steps.append(_Step(start, Rates(**rates, storage=storage)))
    return steps


def _on_terms(listed: Any, standard: dict[str, Any], terms: Terms, moment: datetime) -> dict[str, Any]:
    """Empty if the list has no such price on that date. Asked for one, genai-prices would give the standard price."""
    context = {}
    if terms.speed:
        context["speed"] = terms.speed
    if terms.tier == "batch":
        context["processing"] = terms.tier
    elif terms.tier:
        context["service_tier"] = terms.tier
    if not context:
        return standard

    for variant in listed.price_variants or ():
        if variant.when == context and (variant.constraint is None or variant.constraint.active(moment)):
            prices = _by_name(variant.prices)
            if "read" in standard:
                prices.setdefault("read", standard["read"])  # Some batches have no discount on reads.
            return prices if prices.keys() >= standard.keys() else {}
    return {}


def _storage_rate(profile: ModelProfile, input_price: Any) -> float | None:
    if profile.storage_dollars is not None or profile.storage_price is None:
        return profile.storage_dollars
    # No price list has it. It moves with the price of input, in whole cents, whatever the prompt's size.
    return round(profile.storage_price * _price_above(input_price, _ANY_SIZE), 2)


def _look_up(model: str, seller: str | None) -> Any:
    import genai_prices  # Here, since it takes a third of a second.

    for listing in listings(model, seller):
        with suppress(LookupError):
            listed = genai_prices.calc_price(genai_prices.Usage(), listing.name, provider_id=listing.seller).model
            if not _is_only_similar(listing, listed):
                return listed
    return None


def _is_only_similar(listing: Listing, listed: Any) -> bool:
    """Many entries match any name that begins like theirs, so that a `-lite` would get its larger sibling's price."""
    name = listing.name.lower()
    if listing.seller == "aws" or name.startswith("ft:") or not listed.is_match(f"{name}-other"):
        return False
    listed_words = _WORD.findall(f"{listed.id} {listed.match}".lower())
    return not _SAME_MODEL_WORDS.union(listed_words).issuperset(_WORD.findall(name))


def _by_name(model_price: Any) -> dict[str, Any]:
    """Each is a number, or a base price with tiers."""
    prices = {name: getattr(model_price, field) for name, field in _FIELDS.items()}
    return {name: price for name, price in prices.items() if price is not None}


def _starts(prices: dict[str, Any]) -> set[int]:
    return {_ANY_SIZE, *(tier.start for price in prices.values() for tier in getattr(price, "tiers", ()))}


def _price_above(price: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    if reached:
        return float(reached[-1])
    return float(getattr(price, "base", price))
