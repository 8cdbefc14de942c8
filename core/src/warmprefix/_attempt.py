"""One request's own state. An adapter is shared by many threads, so none of this may live on it."""

from collections.abc import Callable
from contextvars import ContextVar, Token
from typing import Any, Self

from ._contracts import Reply

LOST_ANSWER_STATUSES = (502, 504)
"""A gateway's, when the provider may have served the request all the same."""


class Attempt:
    """One request, through all its retries. It is current, in any thread or task, during each adapter call for it.

    A conversation makes its own. To use an adapter without one, write `with Attempt() as attempt:` around the calls.
    """

    def __init__(self, *, managed: bool = False, on_first_chunk: Callable[[], object] | None = None) -> None:
        self.managed = managed
        """True when a `Conversation` makes the request."""
        self.dropped: set[str] = set()
        """The features that were refused, and that the retry goes without."""
        self.state: Any = None
        """The adapter's own, such as the stored cache that `attach` chose."""
        self.partial: Callable[[], Reply | None] | None = None
        """A streaming adapter may set this to give what `stream.stop()` keeps."""
        self.hang_up: Callable[[], bool] = lambda: False
        """A streaming adapter may set this to end, from another thread, a read that is stalled. True if it did."""
        self.has_begun = False
        """Whether any of the response has come."""
        self.unanswered = 0
        """How many tries got no answer from the provider, and so may have been billed."""
        self._on_first_chunk = on_first_chunk
        self._on_success: list[Callable[[], object]] = []
        self._tokens: list[Token[Attempt | None]] = []

    def on_success(self, action: Callable[[], object]) -> None:
        """Do `action` only if the request works in the end: that is what proves a refusal."""
        self._on_success.append(action)

    def succeeded(self) -> None:
        """Run the actions given to `on_success`."""
        while self._on_success:
            self._on_success.pop(0)()

    def first_chunk(self) -> None:
        """Say that the response has begun, which makes its cache entry readable."""
        self.has_begun = True
        if self._on_first_chunk:
            self._on_first_chunk()

    def __enter__(self) -> Self:
        self._tokens.append(_current.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._tokens.pop())


class _NoAttempt(Attempt):
    def on_success(self, action: Callable[[], object]) -> None:
        action()  # Nobody will report how the retry went.


_current: ContextVar[Attempt | None] = ContextVar("warmprefix_attempt", default=None)


def current_attempt() -> Attempt:
    """The request in flight. Outside of one it is a blank that nobody keeps, and its `on_success` acts at once."""
    return _current.get() or _NoAttempt()


class AttemptGuard:
    """Leaves the current attempt as it found it, even if an interrupt cuts an attempt's own `with` short."""

    def __enter__(self) -> None:
        self._before = _current.get()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not GeneratorExit:  # The garbage collector closes a coroutine in whichever context it runs.
            _current.set(self._before)
