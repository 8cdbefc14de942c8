"""What `Conversation(journal=...)` needs of a store."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable


class OpenJournal(Protocol):
    """One writer's hold on a list of lines. A line has no newline, and must come back exactly as it was given.

    Its methods may block, and are called from any thread. Each raises `StorageError` if it fails. If it is dropped
    without `close`, or its process dies, the hold must end by itself.
    """

    @property
    def generation(self) -> str:
        """It stays the same until the lines are erased, and differs for any that are stored there afterwards.

        A process reads only the new lines of a generation that it has seen. With "", it always reads them all.
        """

    def read(self, start: int) -> list[str]:
        """The lines from number `start` on, counting from 0. It works after `close` too, and during an `append`."""

    def append(self, start: int, lines: Sequence[str]) -> None:
        """Store all of them durably, or none, as the lines from number `start` on, unless the hold is lost.

        They replace any that are there: those are of the last `append`, whose step was not kept.
        """

    def check(self) -> None:
        """Raise if an `append` would now fail. It is called before each request is paid for."""

    def close(self, length: int | None) -> None:
        """Drop what this writer has appended behind the first `length` lines, if that is given, and end the hold.

        A store that can erase raises if the hold was lost, so that the process does not remember the conversation.
        """


@runtime_checkable
class Journal(Protocol):
    """Where one conversation is stored. `warmprefix_testing.JournalContract` tests an implementation."""

    @property
    def name(self) -> str:
        """It begins the messages of errors, as "The journal chat-42" does. It must hold no credential."""

    @property
    def wait(self) -> float:
        """For how many seconds a conversation tries `open` again after a `ConflictError`."""

    def open(self) -> OpenJournal:
        """Become its one writer, or raise `ConflictError` at once. One that does not exist yet has no lines."""
