"""OpenAI Responses and Chat Completions adapters for warmprefix."""

from warmprefix import Adapter, hookimpl

from .chat import ChatCompletionsAdapter
from .responses import ResponsesAdapter

__all__ = ["ChatCompletionsAdapter", "ResponsesAdapter"]


@hookimpl
def register_adapters() -> list[type[Adapter]]:
    return [ResponsesAdapter, ChatCompletionsAdapter]
