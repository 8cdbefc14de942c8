"""The totals that an upstream reported, and those that the proxy shows."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from prometheus_client.parser import text_string_to_metric_families

from warmprefix_testing._emulator.records import Exchange

from ..programs.traffic import BrokenRun, Json
from .running import Running


class Counts(NamedTuple):
    requests: int = 0
    input: int = 0
    read: int = 0
    written: int = 0
    output: int = 0

    def plus(self, other: Self) -> Self:
        return Counts(*map(sum, zip(self, other, strict=True)))


def of_exchanges(exchanges: Iterable[Exchange]) -> Counts:
    """Of the requests to a model."""
    total = Counts()
    for each in exchanges:
        if each.input_tokens:
            total = total.plus(
                Counts(1, each.input_tokens, each.cached_tokens, each.written_tokens, each.output_tokens)
            )
    return total


def of_report(report: Json) -> Counts:
    requests = report.get("forgotten_requests", 0) + len(report["requests"])
    keys = ("input_tokens", "cached_input_tokens", "cache_creation_input_tokens", "output_tokens")
    return Counts(requests, *(report[key] for key in keys))


def of_metrics(text: str) -> Counts:
    samples = {family.name: family.samples for family in text_string_to_metric_families(text)}
    names = ("requests", "input_tokens", "cache_read_tokens", "cache_written_tokens", "output_tokens")
    return Counts(*(int(samples[f"warmprefix_{name}"][0].value) for name in names))


def require_equal(source: str, shown: Counts, true: Counts) -> None:
    if shown != true:
        raise BrokenRun(f"{source} has {shown}, but the upstream reported {true}.")


def require_true_totals(proxy: Running, true: Counts) -> None:
    require_equal("/report.json", of_report(proxy.get("/report.json").json()), true)
    require_equal("/metrics", of_metrics(proxy.get("/metrics").text), true)
