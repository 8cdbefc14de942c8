"""Questions about a request's pieces, which are its segments without their content."""

from collections.abc import Sequence
from itertools import groupby

from warmprefix_record import Piece

from .findings import Block

_MAX_SYSTEM_BLOCKS = 12


def is_models(piece: Piece) -> bool:
    """Whether the model said it. The setting of that name does not count."""
    return piece.section == "messages" and piece.label == "model"


def in_section(pieces: Sequence[Piece], section: str) -> list[Piece]:
    return [piece for piece in pieces if piece.section == section]


def first_message(pieces: Sequence[Piece]) -> int:
    """The count of pieces, if there is none."""
    return next((position for position, piece in enumerate(pieces) if piece.section == "messages"), len(pieces))


def content_bytes(pieces: Sequence[Piece]) -> int:
    return sum(piece.size for piece in pieces if piece.section != "settings")


def blocks_of(pieces: Sequence[Piece]) -> list[Block]:
    """The tools, each system block, and the history."""
    start = first_message(pieces)
    content = (piece for piece in pieces[:start] if piece.section != "settings")
    blocks = [Block(name, content_bytes(list(group))) for name, group in groupby(content, _block_name)]
    if start < len(pieces):
        blocks.append(Block("messages", content_bytes(pieces[start:])))
    return blocks


def _block_name(piece: Piece) -> str:
    if piece.section == "system":
        return f"system[{min(piece.index, _MAX_SYSTEM_BLOCKS)}]"
    return piece.section
