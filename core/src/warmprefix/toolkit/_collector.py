"""Building a reply from the chunks of a stream."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Protocol

from .._contracts import StreamEvent


class Collector(Protocol):
    """Builds a whole response from the chunks of a stream."""

    def feed(self, chunk: Any) -> str:
        """Take a chunk and return the visible text that it adds."""

    def finish(self) -> Any:
        """The response, or None if the stream ended early."""


class EventCollector(ABC):
    """A `Collector` that also tells of thinking and calls, and of what a stopped stream has so far."""

    @abstractmethod
    def read(self, chunk: Any) -> Iterable[StreamEvent]:
        """Take a chunk and give the events that it adds. A call comes once it is certainly whole, or not at all."""

    @abstractmethod
    def partial(self) -> Any:
        """A response for `decode` with the text so far, signed thinking and whole calls; None if there is none."""

    @abstractmethod
    def finish(self) -> Any:
        """The response, or None if the stream ended early."""

    def feed(self, chunk: Any) -> str:
        """Take a chunk and return the visible text that it adds."""
        return "".join(event.text for event in self.read(chunk) if event.type == "text")
