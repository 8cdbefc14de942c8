"""What the caller wants sent, with the layers already rendered."""

from typing import Any, NamedTuple

from .._adapter import Abilities
from .._events import RequestKind
from .._layers import RenderedLayer
from .._messages import Part, ToolResult
from .._state.records import Checkpoint
from .._state.state import State
from .output import OutputPlan


class PlanInput(NamedTuple):
    kind: RequestKind
    time: float
    parts: list[Part]
    turn: int
    options: dict[str, Any]
    settings_hash: int
    ttl_seconds: int
    output: OutputPlan
    refused: frozenset[str]
    """The features to go without."""
    abilities: Abilities

    layers: dict[str, RenderedLayer]
    rebuilding_layers: frozenset[str]
    restating_layers: frozenset[str]
    checkpoint: Checkpoint | None

    is_summary: bool
    forbid_calls: bool
    caches_are_gone: bool
    """This request begins a turn, or is a prewarm, after every entry must have expired."""
    whole_results: tuple[ToolResult, ...]
    """The caller's results that `parts` holds cut, and that are not saved yet."""
    cuts_results: bool

    # A retry sets these.
    fell_back: bool = False
    drop_bound: bool = False
    drop_provider_blocks: bool = False

    @property
    def is_ask(self) -> bool:
        return self.kind == "ask"


def is_dynamic(state: State, layer: RenderedLayer) -> bool:
    """Whether the layer goes in the system text, though it changes, in place of notes."""
    return state.setup.config.prompt_cache.dynamic == "system" and layer.role == "system" and not layer.stable


def model_has_changed(state: State) -> bool:
    """A switch and a switch back, with no request between, are no change."""
    return state.is_queued("model") and state.sent_model != state.setup.model
