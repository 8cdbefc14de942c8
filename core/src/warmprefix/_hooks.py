"""The hooks that a plugin may implement. It may leave out any argument."""

from contextlib import AbstractContextManager

import pluggy

from ._adapter import Adapter
from ._config import Config
from ._events import Event
from ._layers import Layer
from ._policy import Policy
from ._tools import ToolLike

hookspec = pluggy.HookspecMarker("warmprefix")
hookimpl = pluggy.HookimplMarker("warmprefix")
"""Marks a plugin's function or method as one of the hooks."""


@hookspec
def register_adapters() -> list[type[Adapter]]:  # type: ignore[empty-body]
    """Announce adapter classes. A model string picks one by its `name`."""


@hookspec
def register_layers(config: Config) -> list[Layer]:  # type: ignore[empty-body]
    """Announce layers. A user's layer of the same id replaces one."""


@hookspec
def register_tools(config: Config) -> list[ToolLike]:  # type: ignore[empty-body]
    """Announce tools or functions. A user's tool of the same name replaces one, and `set_tools` keeps them."""


@hookspec
def register_policies(config: Config) -> list[Policy]:  # type: ignore[empty-body]
    """Announce policies, which act around each send."""


@hookspec
def around_call(request: str, model: str, started: float) -> AbstractContextManager[object]:  # type: ignore[empty-body]
    """Give a context for the SDK to work in, for each try and each read of a stream. Events have the same arguments."""


@hookspec
def on_event(event: Event) -> None:
    """Observe an event. An exception here is logged, and the conversation goes on."""
