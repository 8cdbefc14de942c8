"""Gemini adapter and cachedContent manager for warmprefix."""
