"""Numbering conversations, in the order in which they open."""

from array import array

from .findings import Finding


class Conversations:
    def __init__(self) -> None:
        self._count = 0
        self._by_request = array("q")
        self._openers = array("q")
        self._first_request = 0

    def number(self, finding: Finding) -> None:
        """Give it every request, in order."""
        finding.opener = finding.request
        if finding.previous is not None:
            finding.conversation = self._by_request[finding.previous - self._first_request]
            finding.opener = self._openers[finding.previous - self._first_request]
        elif finding.verdict != "failed":
            finding.conversation = self._count
            self._count += 1
        self._by_request.append(finding.conversation)
        self._openers.append(finding.opener)

    def forget_before(self, request: int) -> None:
        """No request that is still to come may follow one of those."""
        if request > self._first_request:
            del self._by_request[: request - self._first_request]
            del self._openers[: request - self._first_request]
            self._first_request = request
