"""Building a reply from the chunks of a stream."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from .._contracts import StreamEvent


class EventCollector(ABC):
    """Builds a whole response from the chunks of a stream, and tells of its text, thinking and calls."""

    @abstractmethod
    def read(self, chunk: Any) -> Iterable[StreamEvent]:
        """Take a chunk and give the events that it adds. A call comes once it is certainly whole, or not at all."""

    @abstractmethod
    def partial(self) -> Any:
        """A response for `decode` with the text so far, signed thinking and whole calls; None if there is none."""

    @abstractmethod
    def finish(self) -> Any:
        """The response, or None if the stream ended early."""
