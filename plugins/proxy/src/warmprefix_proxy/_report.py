"""What the proxy asks of the report that it feeds and shows."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Protocol

from warmprefix_optimize import Estimate
from warmprefix_record import CacheChange, Call


class Page(NamedTuple):
    """A whole HTML document."""

    html: str
    policy: str
    """Its `Content-Security-Policy`."""


class Metric(NamedTuple):
    """One family of Prometheus samples."""

    name: str
    kind: Literal["counter", "gauge"]
    help: str
    values: Mapping[str, float]
    """By the value of `label`. Without a label, the one key is empty."""
    label: str = ""


class Report(Protocol):
    """Every method is called on the proxy's one thread, and holds up all requests while it runs."""

    def add(self, record: Call | CacheChange) -> None:
        """Take a request whose reply has ended. The record is the report's to keep and change."""

    def add_estimate(self, estimate: Estimate) -> None:
        """Take what one request used, or would have, with `optimize` and without."""

    def add_unseen(self, reason: str, *, may_be_billed: bool) -> None:
        """Count a model request of which there is no record. `reason` follows "that", as in "failed with 401"."""

    def page(self, exports: list[str]) -> Page:
        """The live page. `exports` are the shell lines that send a program to this proxy."""

    def json(self) -> str:
        """The object of `warmprefix explain --json`."""

    def metrics(self) -> Iterable[Metric]:
        """The totals since the start."""
