"""Opening a conversation: new, or from saved records with whatever has changed since."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from .adapter import Adapter
from .config import Config
from .errors import ConfigError
from .flow import Parties
from .history import import_history
from .intake import count_turns
from .journal import Journal
from .layers import Layer, Mode, RenderedLayer, merge_layers
from .ledger import Ledger
from .messages import Message
from .plugins import Plugins
from .storage import from_lines, storable_options
from .tools import ToolLike, canonical_tools
from .transcript import Pending, Record, Setup, State

_HISTORY_LAYER = "warmprefix.system"


@dataclass(frozen=True)
class Arguments:
    """None leaves the saved value, or the default, in place."""

    model: str | None = None
    layers: Iterable[Layer] | None = None
    tools: Iterable[ToolLike] | None = None
    mode: Mode | None = None
    client: Any = None
    options: Mapping[str, Any] | None = None
    config: Config | None = None
    plugins: Iterable[object] | None = None
    state: Any = None
    history: Iterable[Message | Mapping[str, Any]] = ()

    def __post_init__(self) -> None:
        if self.mode not in (None, *get_args(Mode)):
            raise ConfigError(f"Unknown mode {self.mode!r}. Use one of {', '.join(get_args(Mode))}.")
        if not isinstance(self.config, Config | None):
            raise ConfigError("config must be a Config. Write Config(...) or Config.from_file(path).")


def provider_of(model: str) -> str:
    """Adapters named "acme" and "acme-chat" share their client and configuration keys."""
    return model.partition(":")[0].partition("-")[0]


def make_adapter(model: str, client: Any, config: Config, plugins: Plugins) -> Adapter:
    provider, _, name = model.partition(":")
    if not provider or not name:
        raise ConfigError(f"The model {model!r} lacks a provider or a name. Write it as 'provider:model'.")
    adapter = plugins.adapter(provider)
    config.prompt_cache.settings(provider_of(model), adapter.Settings)
    return adapter(name, client, config)


def model_switch(state: State, setup: Setup) -> Record:
    """The record of a new setup: with another model, that is a declared break and a note."""
    if setup.model == state.setup.model or not state.messages:
        return Record(setup=setup, queued=(Pending(kind="model"),) if setup.model != state.setup.model else ())
    told = Pending(kind="note", reason="model", text=f"The model changed from {state.setup.model} to {setup.model}.")
    return Record(setup=setup, queued=(Pending(kind="model"), told), drop_bound=True)


def carried_options(old_model: str, new_model: str, options: dict[str, Any]) -> dict[str, Any]:
    """Options are one API's arguments, so they do not follow a conversation to another."""
    return options if old_model.partition(":")[0] == new_model.partition(":")[0] else {}


def open_conversation(given: Arguments, text: str = "", journal: Journal | None = None) -> tuple[Ledger, Parties]:
    saved = from_lines(text, journal.name if journal else "The text") if text else []
    plugins = Plugins(given.plugins or ())
    ledger = Ledger(saved or [_first_record(given)], plugins, text)
    state, old = ledger.state, ledger.state.setup
    model = given.model or old.model
    options = {**carried_options(old.model, model, old.options), **(given.options or {})}
    config = given.config or old.config
    offered = plugins.layers(config)
    setup = Setup(
        id=old.id,
        model=model,
        mode=given.mode or old.mode,
        config=config,
        options=storable_options(options),
        plugin_layers=old.plugin_layers if given.plugins is None else tuple(sorted({layer.id for layer in offered})),
    )
    adapter = make_adapter(model, given.client, setup.config, plugins)
    layers = _layers(given, config, offered, state)
    tools = state.tools if given.tools is None else canonical_tools(given.tools, state.declared_tools + state.tools)

    if setup != old:
        ledger.commit(model_switch(state, setup))
    if tools != state.tools:
        ledger.commit(Record(tools=tools))
    if journal and saved and not any(pending.kind == "refresh" for pending in state.pending):
        # Anything may have changed while the process was down, even in mid-turn.
        ledger.commit(Record(queued=(Pending(kind="refresh"),)))
    if journal:
        ledger.follow(journal, written=len(text))
    return ledger, Parties(adapter, layers, options, given.state)


def _first_record(given: Arguments) -> Record:
    system, messages = import_history(given.history)
    layer = RenderedLayer(id=_HISTORY_LAYER, role="system", priority=0, text=system)
    return Record(
        setup=Setup(
            id=uuid.uuid4().hex,
            model=given.model or "",
            mode=given.mode or "chat",
            config=given.config or Config(),
            options=storable_options(given.options or {}),
        ),
        layers={layer.id: layer} if system else {},
        messages=tuple(messages),
        turn=count_turns(messages),
    )


def _layers(given: Arguments, config: Config, offered: list[Layer], state: State) -> tuple[Layer, ...]:
    own = [*(given.layers or ()), *(layer.layer() for layer in config.layers)]
    live = merge_layers(own, offered)

    def stands(id: str) -> bool:
        """Where the caller passes no layers, or no plugins, their saved texts stand."""
        passed = given.plugins if id in state.setup.plugin_layers else given.layers
        return passed is None or id == _HISTORY_LAYER

    kept = (layer for layer in state.snapshot.values() if stands(layer.id))
    return merge_layers(live, (Layer(id=k.id, render=k.text, role=k.role, priority=k.priority) for k in kept))
