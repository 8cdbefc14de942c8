"""Layered prompts whose prefix stays byte-stable, so that providers cache it."""
