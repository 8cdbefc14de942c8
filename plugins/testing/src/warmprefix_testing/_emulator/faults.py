"""The errors that a test injects."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .gemini_common import camel_case
from .records import Exchange
from .refusal import Refusal


@dataclass
class Failure:
    refusal: Refusal
    path: str
    method: str | None
    times: int

    def applies_to(self, exchange: Exchange) -> bool:
        return self.times > 0 and self.path in exchange.path and self.method in (None, exchange.method)


@dataclass
class Faults:
    failures: list[Failure] = field(default_factory=list)
    unknown_fields: list[str] = field(default_factory=list)

    def take(self, exchange: Exchange, unknown_field_message: str) -> Refusal | None:
        """The error that this request must get, if any."""
        for failure in self.failures:
            if failure.applies_to(exchange):
                failure.times -= 1
                return failure.refusal
        if not self.unknown_fields:
            return None
        present = {camel_case(key) for key in all_keys(exchange.body)}
        for name in self.unknown_fields:
            if camel_case(name) in present:
                return Refusal(unknown_field_message.format(name))
        return None


def all_keys(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            yield from item
            pending += item.values()
        elif isinstance(item, list):
            pending += item
