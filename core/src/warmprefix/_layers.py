"""Layers: the ordered pieces of a prompt."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from fnv_hash_fast import fnv1a_32
from pydantic import Field, ValidationError

from ._errors import CacheBoundaryError, LayerError, describe
from ._model import Frozen, trusted, unstored_default

Mode = Literal["chat", "task", "subagent"]
"""What a conversation is for. Layers see it, and task mode asks for a one-hour cache."""
Role = Literal["system", "user"]
OnChange = Literal["note", "restate", "rebuild"]
"""How a layer's change reaches the model."""

LAST_STABLE_PRIORITY = 500
FIRST_LIVE_PRIORITY = 900


@dataclass(frozen=True)
class RenderContext:
    """What a layer's `render` function is given."""

    mode: Mode
    model: str
    turn: int
    """Counts user turns, from 1."""
    state: Any
    """The conversation's `state=`, untouched."""
    input: str = ""
    """The text that began this turn. What a layer makes of it goes when the turn is rewound."""

    if not TYPE_CHECKING:

        def __getattribute__(self, name: str) -> Any:
            if name in ("input", "__dict__") and object.__getattribute__(self, "input"):
                object.__setattr__(self, "_input_was_read", True)
            return object.__getattribute__(self, name)


def input_was_read(context: RenderContext) -> bool:
    return hasattr(context, "_input_was_read")


Render = Callable[[RenderContext], str | Awaitable[str | None] | None]


class Layer(Frozen):
    """One piece of the prompt. Priority up to 500 is the cached prefix; above it, changes travel as notes."""

    id: str = Field(min_length=1)
    render: str | Render
    """Text, or a function (plain or async) without side effects. Empty text or None leaves the layer out."""
    role: Role = "system"
    priority: int = LAST_STABLE_PRIORITY
    """Lower comes first. Below 900 a layer is rendered once a turn, and from 900 before every request."""
    cacheable: bool = Field(default_factory=lambda fields: fields["priority"] <= LAST_STABLE_PRIORITY)
    """Follows from the priority. If you give it, it is checked against that."""
    on_change: OnChange = "note"
    """A note may give only the changed lines; with "restate" it is always whole. "rebuild" is a declared break."""
    checkpoint: bool = unstored_default(False)
    """This stable layer ends the part of the prefix that different conversations share."""

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            id: str,
            render: str | Render,
            role: Role = "system",
            priority: int = LAST_STABLE_PRIORITY,
            cacheable: bool | None = None,
            on_change: OnChange = "note",
            checkpoint: bool = False,
        ) -> None: ...

    else:

        def __init__(self, **fields: Any) -> None:
            if fields.get("cacheable", True) is None:
                del fields["cacheable"]
            try:
                super().__init__(**fields)
            except ValidationError as error:
                raise LayerError(f"Fix the layer {fields.get('id')!r}: {describe(error)}.") from None
            self._check_boundary()

    def _check_boundary(self) -> None:
        stable = self.priority <= LAST_STABLE_PRIORITY
        if self.cacheable != stable:
            side = "at most" if self.cacheable else "above"
            raise CacheBoundaryError(
                f"Layer {self.id!r} has cacheable={self.cacheable} but priority {self.priority}. "
                f"Give it a priority {side} {LAST_STABLE_PRIORITY}, or leave cacheable out."
            )
        if self.on_change == "rebuild" and not stable:
            raise CacheBoundaryError(
                f"Layer {self.id!r} is not in the prefix, so it cannot rebuild it. "
                f"Give it a priority of at most {LAST_STABLE_PRIORITY}, or leave on_change out."
            )
        if self.checkpoint and not stable:
            raise CacheBoundaryError(
                f"Layer {self.id!r} is not in the prefix, so it cannot be its checkpoint. "
                f"Give it a priority of at most {LAST_STABLE_PRIORITY}, or leave checkpoint out."
            )


class LayerHash(Frozen):
    id: str
    role: Role
    priority: int
    hash: int
    size: int
    """In bytes."""


class RenderedLayer(Frozen):
    id: str
    role: Role
    priority: int
    text: str
    turn: int = unstored_default(0)
    """The turn that this text belongs to, and is rewound with; 0 for one that belongs to the whole conversation."""

    @property
    def stable(self) -> bool:
        return self.priority <= LAST_STABLE_PRIORITY

    @cached_property
    def hashed(self) -> LayerHash:
        data = self.text.encode()
        return trusted(
            LayerHash, id=self.id, role=self.role, priority=self.priority, hash=fnv1a_32(data), size=len(data)
        )


def merge_layers(own: Iterable[Layer], from_plugins: Iterable[Layer]) -> tuple[Layer, ...]:
    merged = _by_id(own, "Two layers have the id {!r}. Rename one of them.")
    offered = [layer for layer in from_plugins if layer.id not in merged]
    merged |= _by_id(offered, "Two plugins offer the layer {!r}. Drop one, or pass your own layer of that id.")
    layers = tuple(sorted(merged.values(), key=lambda layer: (layer.priority, layer.id)))
    _check_checkpoint(layers)
    return layers


def _by_id(layers: Iterable[Layer], complaint: str) -> dict[str, Layer]:
    found: dict[str, Layer] = {}
    for layer in layers:
        if not isinstance(layer, Layer):
            raise LayerError(f"Expected a Layer, not {type(layer).__name__}. Write Layer(id=..., render=...).")
        if layer.id in found:
            raise LayerError(complaint.format(layer.id))
        found[layer.id] = layer
    return found


def _check_checkpoint(layers: tuple[Layer, ...]) -> None:
    checkpoint = next((layer for layer in layers if layer.checkpoint), None)
    if checkpoint is None:
        return
    for other in layers:
        if other is checkpoint:
            continue
        if other.checkpoint:
            raise LayerError(f"The layers {checkpoint.id!r} and {other.id!r} are both checkpoints. Keep one.")
        if (other.role, other.priority) == (checkpoint.role, checkpoint.priority):
            raise LayerError(
                f"Layer {other.id!r} has the role and priority of the checkpoint {checkpoint.id!r}. "
                "Give it a lower priority if conversations share it, and a higher one if they do not."
            )


def in_order(layers: Iterable[RenderedLayer]) -> list[RenderedLayer]:
    """The layers that have text, by priority and then id."""
    with_text = (layer for layer in layers if layer.text)
    return sorted(with_text, key=lambda layer: (layer.priority, layer.id))


def join(layers: Iterable[RenderedLayer], role: Role) -> str:
    return "\n\n".join(layer.text for layer in layers if layer.role == role)
