"""Turning places in a prompt into tokens, which the provider counts only for the whole."""

from bisect import bisect_right
from itertools import accumulate

from warmprefix.toolkit import BYTES_PER_TOKEN

from .seen import Seen

_FILE_TOKENS = 1000
_LEAST_FILE_TOKENS = 100


class Ruler:
    """Text has tokens by its share of the bytes. Files, and a history that the server holds, have what is left."""

    def __init__(self, seen: Seen, reported_tokens: int | None) -> None:
        call = seen.call
        sizes = [0 if piece.section == "settings" else piece.size for piece in call.pieces]
        media = {at: min(size, sizes[at]) for at, size in call.media if at < len(sizes)}
        self._text = list(sizes)
        for position, size in media.items():
            self._text[position] -= size
        late = seen.late_instructions.size if seen.late_instructions else 0
        text = sum(self._text) + late

        self.total = text // BYTES_PER_TOKEN + _FILE_TOKENS * len(media)
        if reported_tokens is not None:
            self.total = reported_tokens

        weights = list(self._text)
        unexplained = max(self.total * BYTES_PER_TOKEN - text, 0)
        if call.continues is not None:
            weights[min(seen.first_message, len(weights) - 1)] += unexplained
            unexplained = 0
        for position in media:
            weights[position] += max(unexplained // len(media), _LEAST_FILE_TOKENS * BYTES_PER_TOKEN)

        self._byte_ends = [0, *accumulate(sizes)]
        self._weight_ends = self._byte_ends if weights == sizes else [0, *accumulate(weights)]
        self._weight = max(self._weight_ends[-1] + late, 1)
        self.prefix = self.to_piece(len(sizes)) if late else self.total
        """All of it but for instructions that the model puts last."""
        self.starts = [self.to_byte(start.size) for start in call.starts]
        """The tokens of each of the request's starts."""

    def to_piece(self, piece_count: int) -> int:
        return self.total * self._weight_ends[min(piece_count, len(self._text))] // self._weight

    def to_byte(self, byte_count: int) -> int:
        position = bisect_right(self._byte_ends, byte_count) - 1
        if position == len(self._text):
            return self.prefix
        inside = min(byte_count - self._byte_ends[position], self._text[position])
        return self.total * (self._weight_ends[position] + inside) // self._weight
