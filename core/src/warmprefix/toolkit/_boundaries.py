"""Which ends of a prompt are worth a marker, from the most."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from .._contracts import Request

Place = TypeVar("Place")


class Boundaries(NamedTuple):
    """What is worth an entry, as a count of a body's tools, system blocks or messages. 0 means nothing."""

    tools: int
    system: int
    previous_end: int
    current_end: int
    stable_end: int = 0
    branch_end: int = 0
    checkpoint: tuple[int, int] | None = None
    """How many system blocks and messages conversations share, behind the tools."""

    @classmethod
    def of(cls, request: Request, on_wire: Callable[[int], int]) -> "Boundaries":
        """`on_wire` turns a count of the request's messages into one of the body's."""
        hint = request.prompt_cache
        checkpoint = None
        if hint.shared_prefix_key or hint.shared_system_prompt or hint.shared_end:
            checkpoint = (1 if hint.shared_system_prompt else 0, on_wire(hint.shared_end))
        return cls(
            tools=len(request.tools),
            system=request.stable_parts,
            previous_end=on_wire(hint.previous_end),
            current_end=on_wire(hint.current_end),
            stable_end=on_wire(hint.stable_end),
            branch_end=on_wire(hint.branch_end),
            checkpoint=checkpoint,
        )

    def by_worth(
        self,
        in_tools: Callable[[int], list[Place]],
        in_system: Callable[[int], list[Place]],
        in_messages: Callable[[int], list[Place]],
        *,
        previous_is_far: bool,
    ) -> Iterator[Place]:
        """Each function gives the last place before an end that takes a marker, or nothing. A place may come twice.

        `previous_is_far` says that a read at the current end would not look back as far as the previous one.
        """
        yield from in_messages(self.current_end)
        if not self.current_end or previous_is_far:
            yield from in_messages(self.previous_end)
        if self.checkpoint:
            # Every conversation that shares it gains, and only a marker at this very place serves them.
            system, messages = self.checkpoint
            yield from in_messages(messages) or in_system(system) or in_tools(self.tools)
        yield from in_messages(self.branch_end)
        yield from in_messages(self.stable_end)
        yield from in_system(self.system)
        yield from in_tools(self.tools)
