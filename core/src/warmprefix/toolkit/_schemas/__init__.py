"""JSON Schemas in the narrower forms that APIs take, for tools and for structured output."""

from ..._schemas import rewrite_schema, visit_schema
from .drafts import upgraded_schema
from .grammar import grammar_schema, grammar_tool_schema
from .roots import object_schema
from .strict import closed_schema, trimmed_schema

__all__ = [
    "closed_schema",
    "grammar_schema",
    "grammar_tool_schema",
    "object_schema",
    "rewrite_schema",
    "trimmed_schema",
    "upgraded_schema",
    "visit_schema",
]
