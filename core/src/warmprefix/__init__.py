"""Layered prompts whose prefix stays byte-stable, so that providers cache it."""

from ._adapter import Adapter
from ._config import Config
from ._contracts import PromptCacheHint, Reply, Request, StreamEvent, Verdict
from ._conversation import Conversation
from ._errors import (
    CacheBoundaryError,
    ConfigError,
    ConflictError,
    ConversationError,
    LayerError,
    OutputError,
    ReplyError,
    StorageError,
    ToolError,
    WarmprefixError,
)
from ._events import Event
from ._hooks import hookimpl
from ._layers import Layer, Mode, OnChange, RenderContext
from ._messages import File, Message, Opaque, Text, ToolCall, ToolResult
from ._prompt.input import Input
from ._streams import AsyncStream, Stream
from ._text import quote
from ._tools import Tool
from ._usage import Usage

__version__ = "0.1.0"

__all__ = [
    "Adapter",
    "AsyncStream",
    "CacheBoundaryError",
    "Config",
    "ConfigError",
    "ConflictError",
    "Conversation",
    "ConversationError",
    "Event",
    "File",
    "Input",
    "Layer",
    "LayerError",
    "Message",
    "Mode",
    "OnChange",
    "Opaque",
    "OutputError",
    "PromptCacheHint",
    "RenderContext",
    "Reply",
    "ReplyError",
    "Request",
    "StorageError",
    "Stream",
    "StreamEvent",
    "Text",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "Usage",
    "Verdict",
    "WarmprefixError",
    "__version__",
    "hookimpl",
    "quote",
]
