"""The layers that show the conversation's `state`: task, plan, plan mode, todo list and retrieved context."""

from collections.abc import Callable, Mapping
from typing import Any

from warmprefix import LayerError, RenderContext, quote

from ._texts import Texts, headed

Render = Callable[[RenderContext], str]

_TODO_SHAPES = "a string, a list of strings, or a dict of item to status"


def progress_renderers(texts: Texts) -> dict[str, Render]:
    """By layer id, which is also the name of the value in the state."""
    formatters: dict[str, Callable[[Any], str]] = {
        "task": lambda task: headed(texts.task, _require_text(task, "task")),
        "plan": lambda plan: headed(texts.plan, _require_text(plan, "plan")),
        "plan_mode": lambda _: texts.plan_mode,
        "todo": lambda todo: headed(texts.todo, _format_todo(todo)),
        "retrieved": lambda excerpts: headed(texts.retrieved, _format_excerpts(excerpts)),
    }
    return {name: _state_renderer(name, formatter) for name, formatter in formatters.items()}


def _state_renderer(name: str, formatter: Callable[[Any], str]) -> Render:
    def render(context: RenderContext) -> str:
        state = context.state
        value = state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)
        if not value:
            return ""
        return formatter(value)

    return render


def _require_text(value: Any, name: str, expected: str = "a string") -> str:
    # str() of an arbitrary object may hold an address, which would be news to the model on every run.
    if not isinstance(value, str):
        raise LayerError(f"The state's {name!r} has a value of type {type(value).__name__}. Make it {expected}")
    return value


def _format_todo(todo: Any) -> str:
    def one_line(value: Any) -> str:
        text = _require_text(value, "todo", _TODO_SHAPES)
        return " ".join(text.split())

    if isinstance(todo, Mapping):
        return "\n".join(f"- [{one_line(status)}] {one_line(item)}" for item, status in todo.items())
    if isinstance(todo, list | tuple):
        return "\n".join(f"- {one_line(item)}" for item in todo)
    return _require_text(todo, "todo", _TODO_SHAPES)


def _format_excerpts(excerpts: Any) -> str:
    if not isinstance(excerpts, Mapping) or not all(isinstance(text, str) for text in excerpts.values()):
        raise LayerError("The state's 'retrieved' is not a dict of source to text. Make it one")
    # Sorted, so that the same excerpts in another order are not sent again.
    ordered = sorted((str(source), text) for source, text in excerpts.items() if text.strip())
    return "\n".join(quote(text, source=source) for source, text in ordered)
