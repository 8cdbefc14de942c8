"""Prompt caching for plain SDK clients, under any framework."""

from ._estimate import Estimate
from ._install import estimate, estimate_all, optimize, optimize_all
from ._key import conversation

__all__ = ["Estimate", "conversation", "estimate", "estimate_all", "optimize", "optimize_all"]
