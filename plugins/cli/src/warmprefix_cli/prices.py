"""Money: list prices from genai-prices, offline, or the user's own rates."""

import re
import time
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from .terminal import InputError, first_problem

Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_MILLION = 1e6
_HOUR = 3600
_MAX_FILE_BYTES = 2**20
# genai-prices has no rate for storage, nor for OpenAI's 12-hour writes, which cost twice its 30-minute ones.
_STORAGE = {r"gemini-3\.[678]-flash$": 0.5, r"gemini-2\.5-flash$": 1.0, r"gemini-(2\.5|3\.1)-pro": 4.5}
_SHAPE = 'Write {"MODEL": {"input": 3, "output": 15, "read": 0.3}}, in dollars per million tokens.'


class Rates(BaseModel, extra="forbid", frozen=True):
    """Dollars per million tokens."""

    input: Rate
    output: Rate
    read: Rate
    write: Rate | None = None
    """For the shorter lifetime. By default, writing costs no more than input."""
    write_long: Rate | None = None
    """For an hour or more."""
    storage: Rate | None = None
    """For each hour."""

    def writing(self, lifetime: int) -> float:
        rates = (self.write_long if lifetime >= _HOUR else None, self.write, self.input)
        return next(rate for rate in rates if rate is not None)


class Tokens(NamedTuple):
    input: int
    read: int
    written: dict[int, int]
    """By lifetime."""
    output: int = 0

    @property
    def all_written(self) -> int:
        return sum(self.written.values())

    @property
    def plain(self) -> int:
        return max(self.input - self.read - self.all_written, 0)


def paid(rates: Rates, tokens: Tokens) -> float:
    writes = sum(count * rates.writing(lifetime) for lifetime, count in tokens.written.items())
    return (tokens.plain * rates.input + tokens.read * rates.read + writes + tokens.output * rates.output) / _MILLION


def without_caching(rates: Rates, tokens: Tokens) -> float:
    return paid(rates, Tokens(tokens.input, 0, {}, tokens.output))


def loss(rates: Rates, tokens: Tokens, lost: int) -> float:
    """What reading `lost` more tokens would have saved. They come first, where long lifetimes are written."""
    written, left = {}, lost
    for lifetime, count in sorted(tokens.written.items(), reverse=True):
        written[lifetime], left = max(count - left, 0), max(left - count, 0)
    return paid(rates, tokens) - paid(rates, tokens._replace(read=tokens.read + lost, written=written))


def storage_cost(rates: Rates, created_tokens: int, token_seconds: float) -> float | None:
    if rates.storage is None:
        return None
    return (created_tokens * rates.input + token_seconds / _HOUR * rates.storage) / _MILLION


class Prices:
    def __init__(self, path: Path | None = None) -> None:
        self._own = _read_rates(path) if path else {}

    def rates(self, model: str, when: float | None = None, input_tokens: int = 0) -> Rates | None:
        """None for an unknown model. List prices depend on the date, the hour and the size of the prompt."""
        if model in self._own:
            return self._own[model]
        tiers = _listed(model, int(when or time.time()) // 1800 * 1800)
        return next((rates for start, rates in tiers if input_tokens > start), None)


def _read_rates(path: Path) -> dict[str, Rates]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"The prices in {path} take more than 1 MiB. Keep only the models that you use.")
        return TypeAdapter(dict[str, Rates]).validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the prices {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"The prices in {path} are not UTF-8 text. Save them as UTF-8.") from None
    except ValidationError as error:
        raise InputError(f"Cannot use the prices {path}: {first_problem(error)}. {_SHAPE}") from None


@lru_cache(maxsize=1024)
def _listed(model: str, when: int) -> list[tuple[int, Rates]]:
    """Rates by the prompt size above which they apply, the largest first."""
    import genai_prices

    seller = "openrouter" if "/" in model else "aws" if "anthropic." in model else None
    moment = datetime.fromtimestamp(when, UTC)
    try:
        found = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=seller, genai_request_timestamp=moment)
    except LookupError:
        return []
    units = {"input": "input", "output": "output", "read": "cache_read", "write": "cache_write"}
    listed: dict[str, Any] = {
        name: price
        for name, unit in (units | {"write_long": "cache_write_1h"}).items()
        if (price := getattr(found.model_price, f"{unit}_mtok")) is not None
    }
    if "input" not in listed or "output" not in listed:
        return []
    storage = next((rate for name, rate in _STORAGE.items() if re.match(name, model)), None)
    tiers = []
    for start in sorted({-1, *(tier.start for price in listed.values() for tier in getattr(price, "tiers", ()))}):
        rates = {name: _tier_price(price, start) for name, price in listed.items()}
        if found.provider.id == "openai" and "write" in rates:
            rates.setdefault("write_long", 2 * rates["write"])
        elif "claude" in model:
            rates.setdefault("write_long", 2 * rates["input"])
        rates.setdefault("read", rates["input"])
        tiers.append((start, Rates(**rates, storage=storage)))
    return tiers[::-1]


def _tier_price(price: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price))
