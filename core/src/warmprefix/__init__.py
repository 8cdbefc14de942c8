"""Layered prompts whose prefix stays byte-stable, so that providers cache it."""

from ._prompt.input import Input
from ._text import quote
from .adapter import Adapter
from .config import Config
from .contracts import PromptCacheHint, Reply, Request, StreamEvent, Usage, Verdict
from .conversation import Conversation
from .drivers import AsyncStream, Stream
from .errors import (
    CacheBoundaryError,
    ConfigError,
    ConversationError,
    LayerError,
    OutputError,
    ReplyError,
    StorageError,
    ToolError,
    WarmprefixError,
)
from .events import Event
from .hooks import hookimpl
from .layers import Layer, Mode, OnChange, RenderContext
from .messages import File, Message, Opaque, Text, ToolCall, ToolResult
from .tools import Tool

__version__ = "0.1.0"

__all__ = [
    "Adapter",
    "AsyncStream",
    "CacheBoundaryError",
    "Config",
    "ConfigError",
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
