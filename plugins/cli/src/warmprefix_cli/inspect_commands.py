"""`warmprefix plugins` and `warmprefix layers`."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Literal

import typer

from warmprefix import Config, ConfigError, Conversation, Layer, LayerError, RenderContext
from warmprefix.toolkit import BYTES_PER_TOKEN, check_plugin

from .providers import OFFLINE_MODEL, Offline
from .terminal import out, printable, table

_CLOCK_TICK = 1.05  # Long enough for a layer that shows the time in seconds to differ.


def plugins() -> None:
    """List the installed providers and plugins, and say which of them a conversation would refuse."""
    rows = table("", "kind", "name", "package", "state")
    for group in ("providers", "formats", "plugins"):
        for entry in sorted(entry_points(group=f"warmprefix.{group}"), key=lambda entry: entry.name):
            try:
                check_plugin(group, entry.name)
                state = "ok"
            except ConfigError as error:
                state = f"fails to load: {error}"
            package = f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value
            rows.add_row(group.removesuffix("s"), *map(printable, (entry.name, package, state)))
    out.print(rows)
    out.print('Use a provider as "NAME:model", and a plugin with plugins=["NAME"].')


def layers(
    config: Annotated[Path | None, typer.Argument(help="A YAML or TOML configuration.")] = None,
    plugin: Annotated[
        list[str] | None, typer.Option(help="A plugin to load; repeatable. Default: layers, if there is no CONFIG.")
    ] = None,
    mode: Literal["chat", "task", "subagent"] = "chat",
    text: Annotated[bool, typer.Option(help="Print each layer's text too.")] = True,
) -> None:
    """Show the prompt by layer, with the cache boundary. Exit with 1 if a stable layer is not stable."""
    names = plugin or []
    if not names and not config:
        names = ["layers"]
    chat = Conversation(OFFLINE_MODEL, config=Config.from_file(config) if config else None, plugins=[Offline(), *names])
    context = RenderContext(mode=mode, model=OFFLINE_MODEL, turn=1, state=None)
    texts = {layer.id: _render(layer, context) for layer in chat.layers}

    # On the wire, the stable system layers come before the stable user layers.
    stable = sorted((layer for layer in chat.layers if layer.cacheable), key=lambda layer: layer.role == "user")
    dynamic = [layer for layer in chat.layers if not layer.cacheable]
    unstable = _unstable(stable, context, texts)

    if text:
        _print_texts(stable, texts)
        out.print("=== cache boundary: what follows is sent after the history ===\n", style="bold")
        _print_texts(dynamic, texts)
    rows = table("", "priority>", "layer", "role", "bytes>", "~tokens>", "")
    for layer in stable:
        rows.add_row(*_cells(layer, texts[layer.id], layer.id in unstable))
    rows.add_row("", "== cache boundary ==", style="bold")
    for layer in dynamic:
        rows.add_row(*_cells(layer, texts[layer.id], is_unstable=False))
    out.print(rows)

    for layer_id in unstable:
        out.print(
            printable(f"The stable layer {layer_id!r} differs between two renders. Give it a priority above 500.")
        )
    if unstable:
        raise typer.Exit(1)


def _unstable(stable: Sequence[Layer], context: RenderContext, texts: dict[str, str]) -> list[str]:
    rendered = [layer for layer in stable if callable(layer.render)]
    if rendered:
        time.sleep(_CLOCK_TICK)
    return [layer.id for layer in rendered if _render(layer, context) != texts[layer.id]]


def _print_texts(shown: Sequence[Layer], texts: dict[str, str]) -> None:
    for layer in shown:
        if texts[layer.id]:
            out.print(printable(f"--- {layer.priority} {layer.id} ---"), style="bold")
            out.print(printable(texts[layer.id]) + "\n", soft_wrap=True)


def _cells(layer: Layer, text: str, is_unstable: bool) -> list[str]:
    size = len(text.encode(errors="replace"))
    remark = ""
    if is_unstable:
        remark = "UNSTABLE"
    elif not size:
        remark = "empty, left out"
    elif layer.checkpoint:
        remark = "checkpoint"
    return [str(layer.priority), printable(layer.id), layer.role, f"{size:,}", f"{size // BYTES_PER_TOKEN:,}", remark]


def _render(layer: Layer, context: RenderContext) -> str:
    try:
        text = layer.render(context) if callable(layer.render) else layer.render
        if inspect.isawaitable(text):
            text = asyncio.run(_awaited(text))
        return text if text and text.strip() else ""
    except Exception as error:
        raise LayerError(f"Layer {layer.id!r} failed to render: {type(error).__name__}: {error}") from error


async def _awaited(text: Awaitable[str | None]) -> str | None:
    return await text
