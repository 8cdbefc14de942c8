"""Where to cache, and for how long, learnt from the requests so far. It knows no API and keeps only hashes."""

from .outline import TIME_OF_DAY, Block, Outline, Place, hash_text
from .planning import Plan
from .terms import Terms

__all__ = ["TIME_OF_DAY", "Block", "Outline", "Place", "Plan", "Terms", "hash_text"]
