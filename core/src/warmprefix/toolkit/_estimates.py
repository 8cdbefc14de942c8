"""The size of content, where no provider has counted it."""

from collections.abc import Iterable

from .._messages import File, Text, ToolCall, ToolResult, is_text_type
from .._usage import BYTES_PER_TOKEN

TOKENS_PER_FILE = 1500
"""About an image's, or a page's."""


def tokens_of(parts: Iterable[object]) -> int:
    """An estimate for the parts of a message."""
    tokens = 0
    for part in parts:
        if isinstance(part, Text):
            tokens += len(part.text.encode()) // BYTES_PER_TOKEN
        elif isinstance(part, ToolCall):
            tokens += len(part.arguments_json.encode()) // BYTES_PER_TOKEN
        elif isinstance(part, ToolResult):
            tokens += tokens_of(part.content)
        elif isinstance(part, File):
            is_text = part.data and is_text_type(part.media_type)
            tokens += len(part.data or b"") // BYTES_PER_TOKEN if is_text else TOKENS_PER_FILE
    return tokens
