"""OpenAI Responses and Chat Completions adapters for warmprefix."""
