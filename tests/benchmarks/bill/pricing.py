"""From the emulator's counts to dollars."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache

from genai_prices import Usage, calc_price

from warmprefix_testing._emulator import Exchange, GeminiCache

MODELS = {"anthropic": "claude-opus-5-5", "openai": "gpt-5.6-sol", "gemini": "gemini-3.8-flash"}
PRICE_DATE = datetime(2026, 12, 25, tzinfo=UTC)  # Fixed, since genai-prices knows of later changes.
STORAGE_PER_TOKEN_HOUR = 0.50 / 1e6  # Gemini's. genai-prices gives it in a comment only.

PARTS = {
    "output": "Output",
    "new": "Input sent for the first time",
    "read": "Cache reads",
    "again": "Input sent before, and not read",
    "warm-up": "Pings",
    "gemini caches": "Gemini cache creation and storage",
}


@cache
def rates(provider: str) -> dict[str, float]:
    """Dollars a token, for prompts below the long-context tiers."""

    def rate(**tokens: int) -> float:
        source = "google" if provider == "gemini" else provider
        price = calc_price(Usage(**tokens), MODELS[provider], provider_id=source, genai_request_timestamp=PRICE_DATE)
        return float(price.total_price) / 1000

    return {
        "output": rate(output_tokens=1000),
        "input": rate(input_tokens=1000),
        "read": rate(input_tokens=1000, cache_read_tokens=1000),
        "write": rate(input_tokens=1000, cache_write_tokens=1000),
        "write-1h": rate(input_tokens=1000, cache_write_tokens=1000, cache_write_1h_tokens=1000),
    }


def request_bill(provider: str, exchange: Exchange) -> Counter[str]:
    rate, long = rates(provider), exchange.written_by_ttl.get(3600, 0)
    unread = exchange.input_tokens - exchange.cached_tokens
    paid = (
        long * rate["write-1h"]
        + (exchange.written_tokens - long) * rate["write"]
        + (unread - exchange.written_tokens) * rate["input"]
    )
    new = paid * min(exchange.new_tokens / unread, 1) if unread else 0
    return Counter(
        output=exchange.output_tokens * rate["output"],
        new=new,
        read=exchange.cached_tokens * rate["read"],
        again=paid - new,
    )


def input_bill(provider: str, tokens: int, read: int, written: int) -> float:
    """For entries of the shortest lifetime."""
    rate = rates(provider)
    return read * rate["read"] + written * rate["write"] + (tokens - read - written) * rate["input"]


def cache_bill(cache: GeminiCache) -> float:
    hours = ((cache.ended or cache.expires) - cache.created) / 3600
    return cache.tokens * (rates("gemini")["input"] + hours * STORAGE_PER_TOKEN_HOUR)


def uncached(provider: str, exchanges: Iterable[Exchange]) -> float:
    rate = rates(provider)
    return sum(e.input_tokens * rate["input"] + e.output_tokens * rate["output"] for e in exchanges)


def floor(provider: str, exchanges: Iterable[Exchange], hour: bool = False) -> float:
    """Each distinct token written once and read ever after, whatever the lifetimes and minimum sizes."""
    rate = rates(provider)
    write = rate["write-1h" if hour else "write"]
    return sum(
        e.new_tokens * write + (e.input_tokens - e.new_tokens) * rate["read"] + e.output_tokens * rate["output"]
        for e in exchanges
    )
