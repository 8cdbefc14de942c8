"""The layers and tools on offer: the caller's own, the configuration's, the plugins', and what was saved of each."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .._config import Config
from .._layers import Layer
from .._state.records import Setup, StateChange
from .._state.state import State
from .._tools import Tool, ToolLike, canonical_tools, tools_by_name
from .layer_set import LayerSet
from .plugins import Plugins

HISTORY_LAYER = "warmprefix.system"


@dataclass(frozen=True)
class Offers:
    layer_set: LayerSet
    own_tools: Mapping[str, Tool]
    plugin_tools: Mapping[str, Tool]
    layer_owners: dict[str, str]
    tool_owners: dict[str, str]
    omitted_layers: frozenset[str]
    """These, and `omitted_tools`, were saved from a plugin that a load's `plugins=` lacks."""
    omitted_tools: frozenset[str]

    @property
    def tools(self) -> dict[str, Tool]:
        """With their functions."""
        return {**self.plugin_tools, **self.own_tools}

    def with_tools(self, tools: Iterable[ToolLike]) -> "Offers":
        """A plugin's tool that is passed back, as in `[*chat.tools, new]`, stays the plugin's."""
        own = {name: tool for name, tool in tools_by_name(tools).items() if tool != self.plugin_tools.get(name)}
        return replace(self, own_tools=own)

    def without_omitted(self) -> "Offers":
        return replace(
            self,
            plugin_tools={name: tool for name, tool in self.plugin_tools.items() if name not in self.omitted_tools},
            layer_owners={id: owner for id, owner in self.layer_owners.items() if id not in self.omitted_layers},
            omitted_layers=frozenset(),
            omitted_tools=frozenset(),
        )

    def saved_in(self, setup: Setup) -> Setup:
        tool_owners = {name: self.tool_owners[name] for name in self.plugin_tools if name not in self.own_tools}
        tools = self.tools.values()
        fields = {
            "plugin_layers": self.layer_owners,
            "plugin_tools": tool_owners,
            "tool_annotations": {tool.name: copy.deepcopy(tool.annotations) for tool in tools if tool.annotations},
            "recall_tool": next((tool.name for tool in tools if tool.recalls), ""),
        }
        return setup.model_copy(update=fields)

    def change(self, state: State) -> StateChange:
        """The record that brings the state's tools, and its list of what plugins offer, up to date."""
        setup = self.saved_in(state.setup)
        tools = canonical_tools(self.tools, state.declared_tools + state.tools)
        return StateChange(setup=None if setup == state.setup else setup, tools=None if tools == state.tools else tools)


def gather(
    state: State,
    config: Config,
    *,
    layers: list[Layer] | None,
    tools: Iterable[ToolLike] | None,
    plugins: Plugins | None,
    config_path: Path | None,
    may_read_files: bool,
) -> Offers:
    """Where `layers`, `tools` or `plugins` is None, what the state has of them is kept."""
    setup = state.setup
    plugin_layers, layer_owners = plugins.layers(config) if plugins else ([], {})
    plugin_tools, tool_owners = plugins.tools(config) if plugins else ({}, {})
    passed = plugins.names if plugins else ()

    own_ids = {layer.id for layer in (*(layers or ()), *config.layers)}
    kept_layers = _of_absent_plugins(setup.plugin_layers, passed, offered={*layer_owners, *own_ids})
    kept_ids = {HISTORY_LAYER, *kept_layers}
    if layers is None:
        kept_ids |= state.layers.keys() - setup.plugin_layers.keys() - {layer.id for layer in setup.config.layers}

    saved_tools = {tool.name: _as_offered(tool, setup) for tool in state.tools}
    saved_own_tools = {name: tool for name, tool in saved_tools.items() if name not in setup.plugin_tools}
    # Earlier versions name no owner, so any plugin that announces tools may be the one that has withdrawn them.
    unnamed = {""} if plugins and plugins.announces_tools else set()
    kept_tools = _of_absent_plugins(setup.plugin_tools, {*passed, *unnamed}, offered={*tool_owners})
    return Offers(
        layer_set=LayerSet(
            own=layers or (),
            configured=config.layers,
            from_plugins=plugin_layers,
            saved=_saved_layers(state, kept_ids),
            config_path=config_path,
            may_read_files=may_read_files,
        ),
        own_tools=saved_own_tools if tools is None else tools_by_name(tools),
        plugin_tools={name: tool for name, tool in saved_tools.items() if name in kept_tools} | plugin_tools,
        layer_owners=kept_layers | {id: owner for id, owner in layer_owners.items() if id not in own_ids},
        tool_owners=kept_tools | tool_owners,
        omitted_layers=frozenset(kept_layers if plugins else ()),
        omitted_tools=frozenset(kept_tools if plugins else ()),
    )


def _as_offered(tool: Tool, setup: Setup) -> Tool:
    """A saved definition, with what is saved beside it."""
    annotations, recalls = setup.tool_annotations.get(tool.name, {}), tool.name == setup.recall_tool
    return tool.model_copy(update={"annotations": annotations, "recalls": recalls}) if annotations or recalls else tool


def _of_absent_plugins(owners: Mapping[str, str], passed: Iterable[str], offered: set[str]) -> dict[str, str]:
    """A plugin that is passed again says itself what it offers now."""
    return {name: owner for name, owner in owners.items() if owner not in passed and name not in offered}


def _saved_layers(state: State, ids: set[str]) -> list[Layer]:
    return [
        Layer(
            id=id,
            render=layer.text,
            role=layer.role,
            priority=layer.priority,
            on_change="rebuild" if id in state.rebuilding_layers else "note",
        )
        for id, layer in state.layers.items()
        if id in ids
    ]
