"""Messages in an API's own shape, which only that API's package can read."""

import importlib
from collections.abc import Mapping
from typing import Any

from .._errors import ConversationError
from .._messages import Message


def read_foreign_message(item: Mapping[str, Any]) -> Message | dict[str, str]:
    """The item as a `Message`, or as `{"role": "system", "content": text}`."""
    try:
        reader = importlib.import_module("warmprefix_openai._chat_history")
    except ModuleNotFoundError:
        raise ConversationError("it is more than a role and a string, so install warmprefix-openai") from None
    message: Message | dict[str, str] = reader.read_chat_message(item)
    return message
