"""One conversation's own set of plugins."""

import inspect
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import pluggy

from .. import _entry_points, _hooks
from .._adapter import Adapter
from .._config import Config
from .._errors import ConfigError
from .._events import Event
from .._formats import find_format
from .._layers import Layer
from .._policy import Policy
from .._tools import Tool, as_tool, tools_by_name

# These run in the order of `plugins`, one by one, so there is no single call for a wrapper to go around.
_ORDERED_HOOKS = ("on_event", "around_call", "register_policies")

logger = logging.getLogger("warmprefix")


def find_adapter(name: str, plugins: Iterable[object] = ()) -> type[Adapter]:
    """The adapter class for a provider name, from `plugins` or else from the installed providers."""
    return Plugins(plugins).adapter(name)


def check_plugin(group: str, name: str) -> None:
    """Raise `ConfigError` if a conversation would refuse the entry point `name` of "plugins" or "providers", or
    if `name` of "formats" cannot be used."""
    if group == "providers":
        find_adapter(name)
    elif group == "formats":
        find_format(name)
    else:
        Plugins([name])


class Plugins:
    def __init__(self, plugins: Iterable[object]) -> None:
        self._manager = pluggy.PluginManager("warmprefix")
        self._manager.add_hookspecs(_hooks)
        self._plugins: list[object] = []
        for given in [plugins] if isinstance(plugins, str) else plugins:
            plugin = _entry_points.load("plugins", given) if isinstance(given, str) else given
            if not self._manager.is_registered(plugin):
                self._register(plugin)
        self._observers = self._in_order("on_event")
        self._around_calls = self._in_order("around_call")

    def _register(self, plugin: object) -> None:
        if isinstance(plugin, type):
            raise ConfigError(f"The plugin {plugin.__name__} is a class. Pass an instance: {plugin.__name__}().")
        try:
            self._manager.register(plugin)
            self._manager.check_pending()
        except (pluggy.PluginValidationError, ValueError) as error:
            raise ConfigError(f"Fix the plugin {plugin!r}: {error}") from error
        callers = self._manager.get_hookcallers(plugin)
        if not callers:
            raise ConfigError(f"The plugin {plugin!r} has no hooks. Mark them with @warmprefix.hookimpl.")
        for caller in callers:
            for hook in caller.get_hookimpls():
                _check_hook(caller.name, hook)
        self._plugins.append(plugin)

    def _in_order(self, name: str) -> list[pluggy.HookImpl]:
        def rank(hook: pluggy.HookImpl) -> tuple[bool, bool, int]:
            return not hook.tryfirst, hook.trylast, self._plugins.index(hook.plugin)

        return sorted(getattr(self._manager.hook, name).get_hookimpls(), key=rank)

    @cached_property
    def _names(self) -> dict[int, str]:
        """Equal in every process. Plugins of one class cannot be told apart, so their name holds their number."""
        kinds = {id(plugin): kind_of(plugin) for plugin in self._plugins}
        counts = Counter(kinds.values())
        return {key: kind if counts[kind] == 1 else f"{counts[kind]} x {kind}" for key, kind in kinds.items()}

    @property
    def names(self) -> set[str]:
        return set(self._names.values())

    @property
    def announces_tools(self) -> bool:
        return bool(self._manager.hook.register_tools.get_hookimpls())

    def layers(self, config: Config) -> tuple[list[Layer], dict[str, str]]:
        """The layers, and for each id the name of its plugin."""
        offered = self._offered("register_layers", config, "Layers", lambda item: isinstance(item, Layer))
        return [layer for layer, _ in offered], {layer.id: owner for layer, owner in offered}

    def tools(self, config: Config) -> tuple[dict[str, Tool], dict[str, str]]:
        """The tools by name, and for each the name of its plugin."""
        given = self._offered("register_tools", config, "tools or functions", _is_tool)
        offered = [(as_tool(tool), owner) for tool, owner in given]
        return tools_by_name(tool for tool, _ in offered), {tool.name: owner for tool, owner in offered}

    def _offered(self, name: str, config: Config, what: str, fits: Callable[[object], bool]) -> list[tuple[Any, str]]:
        caller = getattr(self._manager.hook, name)
        hooks = caller.get_hookimpls()
        if any(hook.wrapper or hook.hookwrapper for hook in hooks):
            results = [(caller(config=config), "")]  # A wrapper may change anything, so no owner is known.
        else:
            results = [([_call(hook, config)], self._names[id(hook.plugin)]) for hook in reversed(hooks)]
        return [(item, owner) for result, owner in results for item in _announced(result, name, what, fits)]

    def policies(self, config: Config) -> list[Policy]:
        results = [_call(hook, config) for hook in self._in_order("register_policies")]
        return _announced(results, "register_policies", "Policy objects", lambda item: isinstance(item, Policy))

    def adapter(self, name: str) -> type[Adapter]:
        found = self._adapters_named(name)
        if not found:
            found = Plugins([_entry_points.load("providers", name)])._adapters_named(name)
        if len(found) != 1:
            raise ConfigError(f"{len(found)} adapters are named {name!r}. Register exactly one.")
        return found[0]

    def _adapters_named(self, name: str) -> list[type[Adapter]]:
        results = self._manager.hook.register_adapters()
        adapters = _announced(results, "register_adapters", "Adapter classes, each with a name", _is_adapter)
        return [adapter for adapter in adapters if adapter.name == name]

    def around_call(self, request: str, model: str, started: float) -> ExitStack:
        given = {"request": request, "model": model, "started": started}
        contexts = ExitStack()
        for hook in self._around_calls:
            try:
                context: Any = hook.function(*(given[name] for name in hook.argnames))
                contexts.enter_context(context)
            except Exception:  # Like an observer, it must not fail the request.
                logger.exception("around_call of the plugin %r failed", hook.plugin)
        return contexts

    def emit(self, event: Event) -> None:
        for hook in self._observers:
            try:
                _call(hook, event)
            except Exception:  # A failing observer must not silence the others.
                logger.exception("on_event of the plugin %r failed", hook.plugin)


def kind_of(plugin: object) -> str:
    if inspect.ismodule(plugin):
        return plugin.__name__
    package, _, _ = type(plugin).__module__.partition(".")
    return f"{package}.{type(plugin).__qualname__}"


def _check_hook(name: str, hook: pluggy.HookImpl) -> None:
    if inspect.iscoroutinefunction(hook.function):
        raise ConfigError(f"{name} of the plugin {hook.plugin!r} is async, and would never run. Make it plain.")
    if name in _ORDERED_HOOKS and (hook.wrapper or hook.hookwrapper):
        raise ConfigError(f"{name} of the plugin {hook.plugin!r} cannot be a wrapper. Use tryfirst or trylast.")


def _call(hook: pluggy.HookImpl, argument: object) -> Any:
    return hook.function(argument) if hook.argnames else hook.function()


def _is_tool(item: object) -> bool:
    return isinstance(item, Tool | Mapping) or callable(item)


def _is_adapter(item: object) -> bool:
    return isinstance(item, type) and isinstance(getattr(item, "name", None), str)


def _announced(results: list[Any], hook: str, what: str, fits: Callable[[object], bool]) -> list[Any]:
    items: list[Any] = []
    for result in results:
        if result is None:
            continue
        if not isinstance(result, list | tuple) or not all(map(fits, result)):
            raise ConfigError(f"A plugin's {hook} returned {result!r:.200}. Return a list of {what}.")
        items += result
    return items
