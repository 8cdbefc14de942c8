"""The errors that a test injects."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .gemini_common import camel_case
from .records import Exchange, Json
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
class Unsupported:
    """A key, or the items of an object, that the server refuses wherever it finds them."""

    field: str | Json
    message: str | None

    def is_in(self, holder: Json) -> bool:
        if isinstance(self.field, str):
            return camel_case(self.field) in map(camel_case, holder)
        return all(key in holder and value in (..., holder[key]) for key, value in self.field.items())

    def refusal(self, unknown_field_message: str) -> Refusal:
        name = self.field if isinstance(self.field, str) else ", ".join(self.field)
        return Refusal(self.message or unknown_field_message.format(name))


@dataclass
class Faults:
    failures: list[Failure] = field(default_factory=list)
    unsupported: list[Unsupported] = field(default_factory=list)

    def take(self, exchange: Exchange, unknown_field_message: str) -> Refusal | None:
        """The error that this request must get, if any."""
        for failure in self.failures:
            if failure.applies_to(exchange):
                failure.times -= 1
                return failure.refusal
        for feature in self.unsupported:
            if any(map(feature.is_in, all_objects(exchange.body))):
                return feature.refusal(unknown_field_message)
        return None


def all_objects(value: Any) -> Iterator[Json]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            pending += item.values()
        elif isinstance(item, list):
            pending += item
