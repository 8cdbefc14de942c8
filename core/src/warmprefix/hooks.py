"""The hooks that a plugin may implement. It may leave out any argument."""

from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from .adapter import Adapter
    from .config import Config
    from .events import Event
    from .layers import Layer

hookspec = pluggy.HookspecMarker("warmprefix")
hookimpl = pluggy.HookimplMarker("warmprefix")


@hookspec
def register_adapters() -> "list[type[Adapter]]":  # type: ignore[empty-body]
    """Announce adapter classes. A model string picks one by its `name`."""


@hookspec
def register_layers(config: "Config") -> "list[Layer]":  # type: ignore[empty-body]
    """Announce layers. A user's layer of the same id replaces one."""


@hookspec
def on_event(event: "Event") -> None:
    """Observe an event. An exception here is logged, and the conversation goes on."""
