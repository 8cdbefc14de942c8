"""Twins that wait for each other across processes and machines, through Redis."""

from ._sharing import share

__all__ = ["share"]
