"""The report's totals and the proxy's own counts, for Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ._report import Report


class Metrics:
    def __init__(self, report: Report) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_Totals(report))
        ProcessCollector(registry=self.registry)
        self.responses = Counter(
            "warmprefix_proxy_responses",
            "Relayed requests of any path. The status is 499 where the client left first.",
            ["upstream", "status"],
            registry=self.registry,
        )
        self.open_requests = Gauge("warmprefix_proxy_open_requests", "Requests under way.", registry=self.registry)


class _Totals(Collector):
    def __init__(self, report: Report) -> None:
        self._report = report

    def collect(self) -> Iterator[Metric]:
        for metric in self._report.metrics():
            kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
            family = kind(metric.name, metric.help, labels=[metric.label] if metric.label else [])
            for label, value in metric.values.items():
                family.add_metric([label] if metric.label else [], value)
            yield family
