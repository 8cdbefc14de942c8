"""Amazon Bedrock Converse adapter for warmprefix."""

from warmprefix import Adapter, hookimpl

from ._adapter import BedrockAdapter
from ._importing import import_history

__all__ = ["BedrockAdapter", "import_history"]


@hookimpl
def register_adapters() -> list[type[Adapter]]:
    """Announce the adapter for `bedrock:` model strings."""
    return [BedrockAdapter]
