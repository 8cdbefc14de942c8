"""Rendering layers, plain and async."""

import asyncio
import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from .._text import defuse
from .._threads import in_own_thread
from ..errors import LayerError
from ..layers import FIRST_LIVE_PRIORITY, Layer, Render, RenderContext, RenderedLayer
from .effects import Effect, Flow, discard


def render_layers(
    layers: Sequence[Layer], context: RenderContext, last: Mapping[str, RenderedLayer], rerender: bool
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
    if functions:
        results |= yield Effect(partial(_call_plain, functions, context), partial(_call_async, functions, context))
    return {layer.id: _rendered(layer, results[layer.id], previous.get(layer.id)) for layer in layers}


def _call(functions: Mapping[str, Render], context: RenderContext) -> dict[str, Any]:
    """What each returned or raised."""
    results: dict[str, Any] = {}
    for id, function in functions.items():
        try:
            results[id] = function(context)
        except Exception as error:
            results[id] = error
    return results


def _call_plain(functions: Mapping[str, Render], context: RenderContext) -> dict[str, Any]:
    results = _call(functions, context)
    async_ids = [id for id, result in results.items() if inspect.isawaitable(result)]
    for id in async_ids:
        discard(results[id])
    if async_ids:
        raise LayerError(f"Layer {async_ids[0]!r} is async. Use asend, aask, astream or apreview.")
    return results


async def _call_async(functions: Mapping[str, Render], context: RenderContext) -> dict[str, Any]:
    if all(map(inspect.iscoroutinefunction, functions.values())):
        results = _call(functions, context)
    else:
        results = await in_own_thread(partial(_call, functions, context))  # A plain function may block.
    waiting = {id: result for id, result in results.items() if inspect.isawaitable(result)}
    awaited = await asyncio.gather(*waiting.values(), return_exceptions=True)
    return results | dict(zip(waiting, awaited, strict=True))


def _rendered(layer: Layer, result: Any, old: RenderedLayer | None) -> RenderedLayer:
    """The `old` object if its text still holds, since only a new one is saved."""
    if isinstance(result, BaseException):
        raise LayerError(
            f"Layer {layer.id!r} failed to render: {type(result).__name__}: {result}. "
            "Nothing was sent. Mend it and send again."
        ) from result
    if not isinstance(result, str | None):
        raise LayerError(
            f"Layer {layer.id!r} rendered a {type(result).__name__}. Return a string, or None to leave it out."
        )
    text = "" if result is None or result.isspace() else result
    if old and old.text == text:
        return old
    new = RenderedLayer(id=layer.id, role=layer.role, priority=layer.priority, text=defuse(text))
    return old if old and old.text == new.text else new
