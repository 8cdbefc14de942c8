"""`warmprefix plugins` and `warmprefix layers`."""

import time
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Literal

import typer

from warmprefix import Config, Conversation, Layer, LayerError, RenderContext

from .terminal import out, printable, table

_MODEL = "openai-chat:none"  # Nothing is sent, and layers are the same for every provider.
_CLOCK_TICK = 1.05  # Long enough for a layer that shows the time in seconds to differ.


def plugins() -> None:
    """List the installed providers and plugins."""
    rows = table("", "kind", "name", "package", "state")
    for group in ("providers", "plugins"):
        for entry in sorted(entry_points(group=f"warmprefix.{group}"), key=lambda entry: entry.name):
            try:
                entry.load()
                state = "ok"
            except Exception as error:
                state = f"fails to load: {error!r}"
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
    chat = Conversation(
        _MODEL, config=Config.from_file(config) if config else None, plugins=plugin or ([] if config else ["layers"])
    )
    context = RenderContext(mode=mode, model=_MODEL, turn=1, state=None)
    first = {layer.id: _render(layer, context) for layer in chat.layers}
    rendered = [layer for layer in chat.layers if layer.cacheable and callable(layer.render)]
    time.sleep(_CLOCK_TICK if rendered else 0)
    unstable = [layer.id for layer in rendered if _render(layer, context) != first[layer.id]]

    rows = table("", "priority>", "layer", "role", "bytes>", "~tokens>", "")
    for stable in (True, False):
        # On the wire, the stable system layers come before the stable user layers.
        side = sorted((x for x in chat.layers if x.cacheable == stable), key=lambda x: stable and x.role == "user")
        for layer in side:
            size = len(first[layer.id].encode(errors="replace"))
            remark = "UNSTABLE" if layer.id in unstable else "" if size else "empty, left out"
            rows.add_row(str(layer.priority), printable(layer.id), layer.role, f"{size:,}", f"{size // 4:,}", remark)
            if text and size:
                out.print(printable(f"--- {layer.priority} {layer.id} ---"), style="bold")
                out.print(printable(first[layer.id]) + "\n", soft_wrap=True)
        if stable:
            rows.add_row("", "== cache boundary ==", style="bold")
            if text:
                out.print("=== cache boundary: what follows is sent after the history ===\n", style="bold")
    out.print(rows)
    for id in unstable:
        out.print(printable(f"The stable layer {id!r} differs between two renders. Give it a priority above 500."))
    if unstable:
        raise typer.Exit(1)


def _render(layer: Layer, context: RenderContext) -> str:
    try:
        text = (layer.render(context) if callable(layer.render) else layer.render) or ""
        return text if text.strip() else ""
    except Exception as error:
        raise LayerError(f"Layer {layer.id!r} failed to render: {type(error).__name__}: {error}") from error
