"""Opening a conversation: new, forked, or from saved records with whatever has changed since."""

import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from .._config import Config
from .._errors import ConfigError
from .._layers import Layer, Mode, RenderedLayer, merge_layers
from .._output import Output, output_of, saved_output
from .._prompt import edits
from .._prompt.history import HistoryItem, read_history
from .._prompt.past import read_past
from .._state.archive import Archive
from .._state.records import Setup, StateChange
from .._state.state import State
from .._state.storage import Saved, from_lines
from .._tools import ToolLike
from .load_cache import Loaded, earlier_load, remember_load, same_adapter
from .offers import HISTORY_LAYER, gather
from .plugins import Plugins
from .route import route_to
from .session import Resources, Session


@dataclass(frozen=True, kw_only=True)
class Arguments:
    """None leaves the saved value, or the default, in place."""

    model: str | None = None
    layers: Iterable[Layer] | None = None
    tools: Iterable[ToolLike] | None = None
    mode: Mode | None = None
    client: Any = None
    options: Mapping[str, Any] | None = None
    config: Config | str | os.PathLike[str] | None = None
    plugins: Iterable[object] | None = None
    state: Any = None
    output: Any = None
    history: Iterable[HistoryItem] = ()

    def __post_init__(self) -> None:
        if self.mode not in (None, *get_args(Mode)):
            raise ConfigError(f"Unknown mode {self.mode!r}. Use one of {', '.join(get_args(Mode))}.")
        if not isinstance(self.config, Config | str | os.PathLike | None):
            raise ConfigError("config must be a Config or a file's path. Write Config(...) to give keys.")

    @property
    def config_path(self) -> Path | None:
        return None if isinstance(self.config, Config | None) else Path(self.config).absolute()


def open_new(given: Arguments) -> Session:
    return Session(*begin(given))


def open_text(given: Arguments, text: str) -> Session:
    earlier = earlier_load(text)
    saved = from_lines(text, "The text", earlier.saved if earlier else None)
    archive, resources = resume(given, saved, earlier)
    remember_load(saved, resources.adapter)
    return Session(archive, resources)


def begin(given: Arguments) -> tuple[Archive, Resources]:
    blank = Setup(id=uuid.uuid4().hex, model=given.model or "", mode="chat", config=Config(), options={})
    system, messages = read_history(given.history)
    layers = {HISTORY_LAYER: RenderedLayer(id=HISTORY_LAYER, role="system", priority=0, text=system)} if system else {}
    state = State.empty(blank)._replace(layers=layers)
    resources, setup = _apply(given, state)
    first = StateChange(
        setup=setup,
        tools=resources.offers.change(state).tools,
        layers={**layers},
        messages=tuple(messages),
        turn=edits.count_turns(messages),
    )
    archive = Archive.begin(first)
    return archive.with_begun_calls(archive.state.wire_ids), resources


def resume(given: Arguments, saved: Saved, earlier: Loaded | None) -> tuple[Archive, Resources]:
    archive, state = Archive.of(saved), saved.state
    resources, setup = _apply(given, state)
    tools = resources.offers.change(state).tools
    if setup != state.setup or tools is not None:
        change = edits.switch_model(state, setup).model_copy(update={"tools": tools})
        is_upgrade = (
            bool(archive.upgrade) and tools is None and _in_every_version(setup) == _in_every_version(state.setup)
        )
        archive = archive.after(change, as_upgrade=is_upgrade)
    route = replace(resources.route, adapter=same_adapter(earlier, resources.adapter))
    return archive.with_begun_calls(state.wire_ids), replace(resources, route=route)


def _in_every_version(setup: Setup) -> tuple[object, ...]:
    return setup.model, setup.mode, setup.config, setup.options, setup.output


def _apply(given: Arguments, state: State) -> tuple[Resources, Setup]:
    """What the conversation works with once the arguments are laid over the state, and the setup that saves it."""
    old = state.setup
    layers = None if given.layers is None else list(merge_layers(given.layers, ()))
    keys = given.config if isinstance(given.config, Config | None) else Config.from_file(given.config)
    # A file that has lost its `layers` has withdrawn them.
    gives_layers = bool(keys and "layers" in keys.model_fields_set) or bool(given.config_path and old.layers_from_file)
    config = _merged_config(old.config, keys or Config(), gives_layers, layers or [])

    may_read_files = gives_layers or not config.layers
    plugins = Plugins(given.plugins or ())
    offers = gather(
        state,
        config,
        layers=layers,
        tools=given.tools,
        plugins=None if given.plugins is None else plugins,
        config_path=given.config_path if may_read_files else None,
        may_read_files=may_read_files,
    )
    model = given.model or old.model
    route, setup = route_to(model, given.client, given.options, setup=old, old=None, config=config, plugins=plugins)
    output = _output(given, old)
    fields = {
        "mode": given.mode or old.mode,
        "config": config.model_copy(update={"plugins": {}}),
        "output": output.schema if output else None,
        "layers_from_file": bool(given.config_path and config.layers) if gives_layers else old.layers_from_file,
    }
    resources = Resources(route, offers, config, given.state, output, plugins, tuple(plugins.policies(config)))
    return resources, offers.saved_in(setup).model_copy(update=fields)


def _merged_config(saved: Config, given: Config, gives_layers: bool, own_layers: list[Layer]) -> Config:
    """The keys that were given, over the saved ones. Plugins' settings never come from saved text."""
    cache = given.prompt_cache
    cache_keys = {name: getattr(cache, name) for name in cache.model_fields_set}
    own_ids = {layer.id for layer in own_layers}
    fields = {name: getattr(given, name) for name in given.model_fields_set} | {
        "prompt_cache": saved.prompt_cache.model_copy(update=cache_keys),
        "layers": given.layers if gives_layers else tuple(layer for layer in saved.layers if layer.id not in own_ids),
        "models": saved.models | given.models,
        "plugins": given.plugins,
    }
    return saved.model_copy(update=fields)


def _output(given: Arguments, old: Setup) -> Output | None:
    if given.output is not None:
        return output_of(given.output)
    return saved_output(old.output) if old.output else None


def fork(parent: Session, at: int | None) -> Session:
    with parent.lock:
        kept, old = parent.archive, parent.resources
    state = kept.state
    route, setup = old.route_to(state.setup, state.setup.model, None, old.route.options)
    first = edits.fork(state._replace(setup=setup), at)
    if setup.recall_tool and first.messages:
        past = read_past(kept.records(), Archive.begin(first).state)
        first = first.model_copy(update={"past": past.summarised, "whole_results": past.results})
    archive = Archive.begin(first).with_begun_calls(state.begun_calls)
    session = Session(archive, replace(old, route=route), parent.policy_values)
    session.reported_window = parent.reported_window
    return session
