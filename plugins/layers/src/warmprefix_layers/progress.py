"""The layers that show the conversation's `state`: task, plan, plan mode, todo list and retrieved context."""

from collections.abc import Callable, Mapping
from typing import Any

from warmprefix import Layer, LayerError, RenderContext, quote

from .texts import Texts, headed

_TODO_SHAPES = "a string, a list of strings, or a dict of item to status"


def progress_layers(texts: Texts) -> list[Layer]:
    return [
        _layer("task", lambda value: headed(texts.task, _text(value, "task"))),
        _layer("plan", lambda value: headed(texts.plan, _text(value, "plan"))),
        _layer("plan_mode", lambda _: texts.plan_mode),
        _layer("todo", lambda value: headed(texts.todo, _todo(value))),
        _layer("retrieved", lambda value: headed(texts.retrieved, _retrieved(value))),
    ]


def _layer(name: str, show: Callable[[Any], str]) -> Layer:
    def render(context: RenderContext) -> str:
        state = context.state
        value = state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)
        return show(value) if value else ""

    return Layer(id=name, priority=900, render=render)


def _text(value: Any, name: str, expected: str = "a string") -> str:
    # str() of an arbitrary object may hold an address, which would be news to the model on every run.
    if not isinstance(value, str):
        raise LayerError(f"The state's {name!r} has a value of type {type(value).__name__}. Make it {expected}")
    return value


def _todo(todo: Any) -> str:
    def line(value: Any) -> str:
        return " ".join(_text(value, "todo", _TODO_SHAPES).split())

    if isinstance(todo, Mapping):
        return "\n".join(f"- [{line(status)}] {line(item)}" for item, status in todo.items())
    if isinstance(todo, list | tuple):
        return "\n".join(f"- {line(item)}" for item in todo)
    return _text(todo, "todo", _TODO_SHAPES)


def _retrieved(excerpts: Any) -> str:
    if not isinstance(excerpts, Mapping) or not all(isinstance(text, str) for text in excerpts.values()):
        raise LayerError("The state's 'retrieved' is not a dict of source to text. Make it one")
    # Sorted, so that the same excerpts in another order are not sent again.
    ordered = sorted((str(source), text) for source, text in excerpts.items() if text.strip())
    return "\n".join(quote(text, source=source) for source, text in ordered)
