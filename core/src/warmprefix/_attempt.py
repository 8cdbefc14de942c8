"""One request's own state. An adapter is shared by many threads, so none of this may live on it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar, Token
from typing import Self

from ._contracts import Reply, Verdict
from ._events import CacheFallback, CacheStorage

MANAGED_HEADER = "x-warmprefix-managed"
"""A request of a `Conversation` has this header, with the value "1", so that the proxy does not rewrite it."""


class Attempt:
    """One request, through all its retries. `attach` is given it, and `call` and `stream` find it as the current one.

    A conversation makes its own. To stream from an adapter without one, write `with Attempt() as attempt:`.
    """

    def __init__(
        self,
        *,
        managed: bool = False,
        session: str = "",
        report: Callable[[CacheFallback | CacheStorage], None] | None = None,
        on_first_chunk: Callable[[], object] | None = None,
    ) -> None:
        self.managed = managed
        """True when a `Conversation` makes the request."""
        self.session = session
        """The value for the header that `session_header` names."""
        self.report = report
        """Takes the events of `attach`. None in a preview, which must do no I/O."""
        self.stored_seconds: int | None = None
        """`attach` sets this to what is left of the stored cache that the request goes with."""
        self.recover: Callable[[Exception], CacheFallback | None] | None = None
        """`attach` may set this, to be asked first whether an error is about what it did."""
        self.observe: Callable[[Verdict], object] | None = None
        """`attach` may set this, to be told how the request fared."""
        self.partial: Callable[[], Reply | None] | None = None
        """A streaming adapter may set this to give what `stream.stop()` keeps."""
        self.hang_up: Callable[[], bool] = lambda: False
        """A streaming adapter may set this to end, from another thread, a read that is stalled. True if it did."""
        self.has_begun = False
        """Whether any of the response has come."""
        self.streamed_bytes = 0
        """Of the text, thinking and calls that a stream has given."""
        self.unanswered = 0
        """How many tries got no answer from the provider, and so may have been billed."""
        self.around_call: Callable[[], AbstractContextManager[object]] = nullcontext
        """Gives the context that plugins want the SDK to work in."""
        self._on_first_chunk = on_first_chunk
        self._on_success: list[Callable[[], object]] = []
        self._tokens: list[Token[Attempt | None]] = []

    def on_success(self, action: Callable[[], object]) -> None:
        """Do `action` only if the request works in the end."""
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


_current: ContextVar[Attempt | None] = ContextVar("warmprefix_attempt", default=None)


def current_attempt() -> Attempt:
    """The request whose I/O is under way, for code beneath an SDK too. Otherwise a blank that nobody keeps."""
    return _current.get() or Attempt()


class AttemptGuard:
    """Leaves the current attempt as it found it, even if an interrupt cuts an attempt's own `with` short."""

    def __enter__(self) -> None:
        self._before = _current.get()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not GeneratorExit:  # The garbage collector closes a coroutine in whichever context it runs.
            _current.set(self._before)
