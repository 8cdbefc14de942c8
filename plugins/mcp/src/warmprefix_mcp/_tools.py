"""A server's tool list, as tools whose functions call that server."""

import logging
from collections.abc import Awaitable, Callable

from mcp import Client, ClientSession, MCPError, types

from warmprefix import ConfigError, Tool, ToolResult

from ._results import failure, tool_result

MAX_PAGES = 1000

_UNSURE = "The call may or may not have taken effect."

logger = logging.getLogger("warmprefix")


async def load_tools(session: Client | ClientSession, *, prefix: str = "", defer: bool = False) -> list[Tool]:
    """The tools that a connected MCP server has for a model, for `Conversation(tools=...)` and `chat.arun_tool`.

    `prefix` goes before each name that the model sees, and keeps apart servers whose names collide. With `defer`, each
    tool stays out of the prompt until the model searches for it, where the API can do that. Each tool's `annotations`
    are what the server says of it.

    Tools that are meant only for the server's own app are left out: those with a `_meta.ui.visibility` that lacks
    "model", or with `_meta["openai/visibility"] == "private"`.

    The tools call through `session`, so it must stay open while they are used. A call that fails, times out or loses
    its server gives an error result. A failure to list the tools raises the `mcp` package's own error, and a list
    of more than 1,000 pages, or one that goes round in a circle, raises `ConfigError`.
    """
    if not isinstance(session, Client | ClientSession):
        raise ConfigError(
            f"load_tools takes a connected mcp.Client or mcp.ClientSession, not {type(session).__name__}."
        )
    for_model = filter(_is_for_model, await _list_tools(session))
    return [_as_tool(listed, session, prefix, defer) for listed in for_model]


def _is_for_model(listed: types.Tool) -> bool:
    """MCP Apps keeps some tools for a person to press, such as one that confirms a payment."""
    meta = listed.meta or {}
    if meta.get("openai/visibility") == "private":  # The spelling of OpenAI's Apps SDK.
        return False
    ui = meta.get("ui")
    visibility = ui.get("visibility") if isinstance(ui, dict) else None
    if isinstance(visibility, list):
        return "model" in visibility
    return visibility in (None, "model")


async def _list_tools(session: Client | ClientSession) -> list[types.Tool]:
    # A Client may answer from its cache. Its session always asks the server.
    connection = session.session if isinstance(session, Client) else session
    # By name, since a list that changes between two pages can repeat a tool.
    tools: dict[str, types.Tool] = {}
    cursor = None
    followed: set[str] = set()
    for _ in range(MAX_PAGES):
        page = await _page(connection, cursor)
        has_news = any(tool.name not in tools for tool in page.tools)
        tools.update({tool.name: tool for tool in page.tools})
        cursor = page.next_cursor
        is_circling = cursor in followed and not has_news
        # An empty cursor is a cursor, but some servers end their list with one, and answer it with the first page.
        if cursor is None or (is_circling and "" in followed):
            return list(tools.values())
        if is_circling:
            raise ConfigError("The MCP server's tool list repeats a page, and never ends. Fix the server's paging.")
        followed.add(cursor)
    raise ConfigError(f"The MCP server's tool list has not ended after {MAX_PAGES} pages. Fix the server's paging.")


async def _page(connection: ClientSession, cursor: str | None) -> types.ListToolsResult:
    try:
        return await connection.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
    except MCPError as error:
        if cursor != "" or error.code in (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT):
            raise
        logger.warning("An MCP server refused its own empty cursor, so its tool list ends there", exc_info=error)
        return types.ListToolsResult(tools=[])


def _as_tool(listed: types.Tool, session: Client | ClientSession, prefix: str, defer: bool) -> Tool:
    hints = listed.annotations.model_dump(mode="json", by_alias=True, exclude_none=True) if listed.annotations else {}
    try:
        return Tool(
            name=prefix + listed.name,
            description=listed.description or listed.title or "",
            parameters=listed.input_schema,
            function=_caller(session, listed.name),
            defer=defer,
            annotations=hints,
        )
    except (ConfigError, ValueError) as error:
        raise ConfigError(f"The MCP server's tool {listed.name!r} cannot be used: {error}") from error


def _caller(session: Client | ClientSession, name: str) -> Callable[..., Awaitable[ToolResult]]:
    async def call(**arguments: object) -> ToolResult:
        try:
            result = await session.call_tool(name, arguments)
        except MCPError as error:
            return failure(_explain(error))
        except Exception as error:
            # Such as an answer that fails its schema, when the tool has already run. The text is not for the model.
            logger.warning("The MCP tool %r failed", name, exc_info=error)
            return failure(f"The tool failed with {type(error).__name__}. {_UNSURE}")
        return tool_result(result)

    return call


def _explain(error: MCPError) -> str:
    """What the model needs to know. Above all, it must not take a lost answer for a call that did not run."""
    if error.code == types.CONNECTION_CLOSED:
        return f"The connection to the MCP server closed before it answered. {_UNSURE}"
    if error.code == types.REQUEST_TIMEOUT:
        return f"The MCP server did not answer in time. {_UNSURE}"
    if error.code == types.PARSE_ERROR:
        return f"The MCP server's answer could not be read. {_UNSURE}"
    if error.code == types.INVALID_REQUEST:
        # It is about the connection and not the arguments, and the SDK words it with the server's URL.
        logger.warning("An MCP server did not take a request", exc_info=error)
        return "The MCP server did not take the request."
    return f"The MCP server answered with error {error.code}: {error.message}"
