"""Anthropic Messages adapter for warmprefix."""
