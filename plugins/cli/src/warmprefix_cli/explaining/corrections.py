"""What only later requests show about an earlier one."""

from typing import NamedTuple

from .findings import Finding
from .unread import Writes


class Judged(NamedTuple):
    finding: Finding
    if_unlinked: Finding | None = None
    """The finding that stands if the request's link proves a wrong guess."""


class Corrections:
    def __init__(self) -> None:
        self.wrong_links: set[int] = set()
        """The requests whose guessed link proved wrong."""
        self.cut_streams: dict[int, Finding] = {}
        """By number. Each replaces the failure that was kept before its usage came."""
        self.writes = Writes()

    def apply(self, judged: Judged) -> Finding:
        """Call `writes.settle` first."""
        number = judged.finding.request
        finding = self.cut_streams.get(number, judged.finding)
        if judged.if_unlinked and number in self.wrong_links:
            finding = judged.if_unlinked
        return self.writes.with_loss(finding)

    def forget_before(self, number: int) -> None:
        self.wrong_links.difference_update([wrong for wrong in self.wrong_links if wrong < number])
        self.writes.forget_before(number)
