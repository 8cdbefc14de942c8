"""Running the function of a tool call. The model's mistakes become results, and the programmer's raise."""

import copy
import inspect
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from .._errors import ConfigError, ConversationError, ToolError
from .._functions import BadArgumentsError
from .._messages import ToolCall, ToolResult
from .._prompt.clearing import added_in_order
from .._threads import in_own_thread
from .._tools import Tool, written_function
from .arguments import decoded_arguments
from .effects import Effect, Flow, discard
from .policy_view import make_step, ttl_seconds
from .session import Session

logger = logging.getLogger("warmprefix")


class _AsyncToolError(ConversationError):
    pass


def run_tool(session: Session, call: ToolCall) -> Flow[ToolResult]:
    tools = session.resources.offers.tools
    if call.error:
        return call.result(call.error, error=True)
    tool = tools.get(call.name)
    if tool is None:
        return call.result(f"There is no tool {call.name!r}. The tools are: {', '.join(sorted(tools))}.", error=True)
    if tool.function is None:
        raise ConfigError(
            f"The tool {tool.name!r} has no function. Functions are not saved: pass it in tools=, "
            "or run the call yourself and answer with call.result(...)."
        )

    arguments = decoded_arguments(copy.deepcopy(call.arguments), tool.parameters)
    steps = [make_step(session, added_in_order(session.state), None, ttl_seconds(session), {})] if tool.recalls else []
    function = partial(tool.function, *steps, **arguments)
    yield from session.off_loop.do(partial(session.note_begun, call.wire_id))
    try:
        value = yield Effect(partial(_call, tool, function), partial(_acall, tool, function))
    except _AsyncToolError:
        raise
    except BadArgumentsError as error:
        return call.result(f"The arguments do not fit the tool: {error}.", error=True)
    except ToolError as error:
        return call.result(str(error), error=True)
    except Exception as error:
        return call.result(_report_failure(tool, error), error=True)
    if isinstance(value, ToolResult):
        return value.model_copy(update={"call_id": call.id, "alias": call.wire_id, "name": call.name})
    return call.result(value)


def _call(tool: Tool, function: Callable[[], Any]) -> Any:
    is_async = inspect.iscoroutinefunction(written_function(tool))
    value = None if is_async else function()
    if inspect.isawaitable(value):
        discard(value)
        is_async = True
    if is_async:
        raise _AsyncToolError(f"The tool {tool.name!r} is async. Use `await chat.arun_tool(call)`.")
    return value


async def _acall(tool: Tool, function: Callable[[], Any]) -> Any:
    if inspect.iscoroutinefunction(written_function(tool)):
        return await function()
    value = await in_own_thread(partial(_call_for_future, tool, function))  # A plain function may block.
    return await value if inspect.isawaitable(value) else value


def _call_for_future(tool: Tool, function: Callable[[], Any]) -> Any:
    try:
        return function()
    except StopIteration as error:  # A future cannot carry it, and would never end.
        raise ToolError(_report_failure(tool, error)) from error


def _report_failure(tool: Tool, error: Exception) -> str:
    """Log it, and give what the model may know. The error's text may hold a password or another user's data."""
    logger.warning("The tool %r failed", tool.name, exc_info=error)
    return f"The tool failed with {type(error).__name__}."
