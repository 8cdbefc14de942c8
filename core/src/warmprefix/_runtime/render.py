"""Rendering layers, plain and async."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from .._errors import LayerError
from .._layers import FIRST_LIVE_PRIORITY, Layer, Render, RenderContext, RenderedLayer, input_was_read
from .._text import defuse
from .._threads import in_own_thread
from .effects import Effect, Flow, discard


def render_layers(
    layers: Sequence[Layer], new_context: Callable[[], RenderContext], last: Mapping[str, RenderedLayer], rerender: bool
) -> Flow[dict[str, RenderedLayer]]:
    """Without `rerender`, functions below priority 900 keep their `last` text."""
    previous: dict[str, RenderedLayer] = {}
    functions: dict[str, Render] = {}
    results: dict[str, Any] = {}
    for layer in layers:
        old = last.get(layer.id)
        if old and (old.role, old.priority) == (layer.role, layer.priority):
            previous[layer.id] = old
        if isinstance(layer.render, str):
            results[layer.id] = layer.render
        elif layer.id in previous and not rerender and layer.priority < FIRST_LIVE_PRIORITY:
            results[layer.id] = previous[layer.id].text
        else:
            functions[layer.id] = layer.render
    contexts = {id: new_context() for id in functions}  # So as to learn which of them read the input.
    if functions:
        calls = {id: partial(function, contexts[id]) for id, function in functions.items()}
        results |= yield Effect(partial(_call_plain, calls), partial(_call_async, calls))
    turns = {layer.id: _turn_of(layer, contexts.get(layer.id), is_first=not last) for layer in layers}
    return {layer.id: _rendered(layer, results[layer.id], previous.get(layer.id), turns[layer.id]) for layer in layers}


def _turn_of(layer: Layer, context: RenderContext | None, is_first: bool) -> int:
    """A text belongs to its turn if it was made of the input, or is a volatile layer's change."""
    if context is None:
        return 0
    is_of_turn = input_was_read(context) or not (layer.cacheable or is_first)
    return context.turn if is_of_turn else 0


def _call(calls: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
    """What each returned or raised."""
    results: dict[str, Any] = {}
    for id, call in calls.items():
        try:
            results[id] = call()
        except Exception as error:
            results[id] = error
    return results


def _call_plain(calls: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
    results = _call(calls)
    async_ids = [id for id, result in results.items() if inspect.isawaitable(result)]
    for id in async_ids:
        discard(results[id])
    if async_ids:
        raise LayerError(f"Layer {async_ids[0]!r} is async. Use asend, aask, astream or apreview.")
    return results


async def _call_async(calls: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
    if all(map(inspect.iscoroutinefunction, calls.values())):
        results = _call(calls)
    else:
        results = await in_own_thread(partial(_call, calls))  # A plain function may block.
    waiting = {id: result for id, result in results.items() if inspect.isawaitable(result)}
    awaited = await asyncio.gather(*waiting.values(), return_exceptions=True)
    return results | dict(zip(waiting, awaited, strict=True))


def _rendered(layer: Layer, result: Any, old: RenderedLayer | None, turn: int) -> RenderedLayer:
    """The `old` object if its text still holds, since only a new one is saved."""
    if isinstance(result, BaseException):
        raise LayerError(
            f"Layer {layer.id!r} failed to render: {type(result).__name__}: {result}. "
            "Nothing was sent. Fix it and send again."
        ) from result
    if not isinstance(result, str | None):
        raise LayerError(
            f"Layer {layer.id!r} rendered a {type(result).__name__}. Return a string, or None to leave it out."
        )
    text = "" if result is None or result.isspace() else result
    if old and old.text == text:
        return old
    new = RenderedLayer(id=layer.id, role=layer.role, priority=layer.priority, text=defuse(text), turn=turn)
    return old if old and old.text == new.text else new
