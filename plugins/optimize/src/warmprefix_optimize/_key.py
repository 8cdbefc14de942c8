"""The caller's own word for which conversation a request belongs to."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from warmprefix import ConfigError
from warmprefix.toolkit import route_path, session_header, session_id
from warmprefix_record import HttpRequest


@dataclass
class _Scope:
    key: Hashable
    outer: "_Scope | None"
    has_ended: bool = False


_scope: ContextVar[_Scope | None] = ContextVar("warmprefix_conversation", default=None)


def current_key() -> Hashable:
    scope = _scope.get()
    return scope.key if scope else None


def with_session_header(request: HttpRequest) -> HttpRequest:
    """For a model's call in a conversation that has a key, unless it goes to a maker's own host."""
    key = current_key()
    name = None if key is None else session_header(request.url.hostname or "")
    if name is None or request.method != "POST" or request.signed or not route_path(request.url.path):
        return request
    return request.with_header(name, session_id(key))


@contextmanager
def conversation(key: Hashable) -> Iterator[None]:
    """Say that the requests sent in this block belong to the conversation `key`, such as a session's id.

    It is a hint, which helps `pin_system` to learn what changes where the history does not show that, and a router to
    keep the requests on one replica. A wrong key costs a cache miss and nothing else. The key is a context variable,
    so tasks inherit it. Only its hash is sent, in a header, and not to a maker's own host.
    Raises `ConfigError` for a key that is None, empty or not hashable.
    """
    if key is None or key == "" or not isinstance(key, Hashable):
        raise ConfigError("A conversation's key must be hashable, and neither None nor empty. Pass a session's id.")
    scope = _Scope(key, _scope.get())
    _scope.set(scope)
    try:
        yield
    finally:
        # No token is reset: a generator may end in another context, or before a block that began inside it.
        scope.has_ended = True
        if _scope.get() is scope:
            outer = scope.outer
            while outer and outer.has_ended:
                outer = outer.outer
            _scope.set(outer)
