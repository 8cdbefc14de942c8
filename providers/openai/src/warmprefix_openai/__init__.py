"""OpenAI Responses and Chat Completions adapters for warmprefix."""

from warmprefix import Adapter, hookimpl

from ._chat import ChatCompletionsAdapter
from ._importing import import_history
from ._responses import ResponsesAdapter

__all__ = ["ChatCompletionsAdapter", "ResponsesAdapter", "import_history"]


@hookimpl
def register_adapters() -> list[type[Adapter]]:
    """Announce the providers `openai` and `openai-chat`."""
    return [ResponsesAdapter, ChatCompletionsAdapter]
