"""An error response, and the checks that every API makes on tools and their calls."""

from collections.abc import Iterable
from typing import Any


class Refusal(Exception):
    """An error response. `param` and `code` appear in OpenAI's error shape only; `body` replaces any shape."""

    def __init__(
        self, message: str, status: int = 400, *, param: str | None = None, code: str | None = None, body: Any = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.param = param
        self.code = code
        self.body = body


class CallMatcher:
    """Matches tool results to tool calls. Each argument is the API's message, with `{}` for the id."""

    def __init__(self, *, repeated: str, unanswered: str, unasked: str, ids_may_recur: bool = False) -> None:
        self._repeated = repeated
        self._unanswered = unanswered
        self._unasked = unasked
        self._ids_may_recur = ids_may_recur
        self._taken: set[str] = set()
        self._open: set[str] = set()

    def add_call(self, call_id: str) -> None:
        if call_id in self._taken:
            raise Refusal(self._repeated.format(call_id))
        self._taken.add(call_id)
        self._open.add(call_id)

    def add_result(self, call_id: str) -> None:
        if call_id not in self._open:
            raise Refusal(self._unasked.format(call_id))
        self._open.remove(call_id)
        if self._ids_may_recur:
            self._taken.remove(call_id)

    def require_all_answered(self) -> None:
        if self._open:
            raise Refusal(self._unanswered.format(", ".join(sorted(self._open))))


def require_unique(names: Iterable[str], message: str) -> set[str]:
    """The names as a set. A repeated one is refused with `message`, which may have `{}` for it."""
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise Refusal(message.format(name))
        seen.add(name)
    return seen
