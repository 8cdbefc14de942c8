"""The report's figures for Prometheus. What a later request can correct is a gauge."""

from collections.abc import Iterator
from dataclasses import dataclass

from warmprefix_proxy import Metric

from ..explaining.report import Priced, Report
from ..explaining.saving import Saving


@dataclass
class Counters:
    """They leave out estimates, which can be corrected."""

    requests: int = 0
    input: int = 0
    read: int = 0
    written: int = 0
    output: int = 0
    paid: float = 0
    without_caching: float = 0
    unpriced: int = 0

    def add(self, priced: Priced) -> None:
        finding, cost, _ = priced
        self.requests += 1
        if finding.estimated:
            self.unpriced += 1
            return

        tokens = finding.tokens
        self.input += tokens.input
        self.output += tokens.output
        if finding.reported:
            self.read += tokens.read
            self.written += tokens.all_written
        if cost.paid is None or cost.without_caching is None:
            self.unpriced += 1
            self.paid += cost.paid_at_least
        else:
            self.paid += cost.paid
            self.without_caching += cost.without_caching


def metrics_of(counters: Counters, report: Report, saving: Saving) -> list[Metric]:
    return [*_counters(counters, report), *_losses(report), *_money(report, saving)]


def _counters(counters: Counters, report: Report) -> Iterator[Metric]:
    for name, value, meaning in (
        ("requests", counters.requests, "Model requests in the report."),
        ("unseen_requests", report.left_out.total(), "Model requests that failed or could not be read."),
        ("unpriced_requests", counters.unpriced, "Requests without a price, or without the usage to price."),
        ("input_tokens", counters.input, "Tokens of whole prompts, cached or not, where a reply gave them."),
        ("cache_read_tokens", counters.read, "Input tokens read from the cache."),
        ("cache_written_tokens", counters.written, "Input tokens written to the cache."),
        ("output_tokens", counters.output, "Output tokens."),
        ("paid_dollars", counters.paid, "What is known to be paid for requests."),
        ("without_caching_dollars", counters.without_caching, "What the priced requests would cost with no cache."),
    ):
        yield Metric(f"warmprefix_{name}", "counter", meaning, {"": value})


def _losses(report: Report) -> Iterator[Metric]:
    causes = report.causes
    requests = {total.cause: total.requests for total in causes}
    tokens = {total.cause: total.known_tokens for total in causes}
    dollars = {total.cause: total.known_cost for total in causes if total.known_cost or total.lost_cost is not None}
    yield Metric("warmprefix_lost_requests", "gauge", "Requests that missed.", requests, "cause")
    yield Metric("warmprefix_lost_tokens", "gauge", "Tokens that a fix is known to let be read.", tokens, "cause")
    yield Metric("warmprefix_lost_dollars", "gauge", "What a fix is known to save.", dollars, "cause")


def _money(report: Report, saving: Saving) -> Iterator[Metric]:
    """An amount that is not known has no sample."""
    if report.totals.storage is not None:
        meaning = "For stored caches. Deleting one early gives some back."
        yield Metric("warmprefix_storage_dollars", "gauge", meaning, {"": report.totals.storage})
    if saving.requests > saving.unpriced_requests:
        meaning = "What optimize saved, net of its own writes. It can be negative."
        name = "warmprefix_optimize_saved_dollars"
        if not report.optimized:
            meaning = "What optimize would have saved, net of its own writes. It can be negative."
            name = "warmprefix_optimize_would_save_dollars"
        yield Metric(name, "gauge", meaning, {"": saving.dollars})
