"""A body's messages without its system prompt, and changes to single ones."""

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

from xxhash import xxh3_64_intdigest

from warmprefix.toolkit import WireFormat

from ._reading import Item, Reader
from ._target import Json

_HASH_BYTES = 8
_NAMING_MESSAGES = 2
_MOST_REPLIES = 16

Groups = dict[int, list[Json]]
"""What stands for each message that changes, by its index."""


class History:
    def __init__(self, api: WireFormat, messages: list[Json], items: list[Item]) -> None:
        self._api = api
        self.messages = messages
        self.items = items
        self._hashes = b"".join(map(attrgetter("hash"), items))

    def __len__(self) -> int:
        return len(self.messages)

    def hash(self, start: int, end: int) -> int:
        """Of these messages, wherever their markers stand."""
        return xxh3_64_intdigest(self._hashes[max(start, 0) * _HASH_BYTES : max(end, 0) * _HASH_BYTES])

    def names_at(self, end: int) -> list[int]:
        """A request that ended here is known by its last messages, which outlast a sliding window.

        The second name leaves out the very last one, which may have had a passing reminder.
        """
        ends = [end, end - 1] if end > _NAMING_MESSAGES else [end]
        return [self.hash(each - _NAMING_MESSAGES, each) for each in ends]

    def reply_starts(self) -> Iterator[int]:
        """Of the model's last few turns, from the last. An earlier request ended at each."""
        return islice(self._all_reply_starts(), _MOST_REPLIES)

    def _all_reply_starts(self) -> Iterator[int]:
        is_in_reply = False
        for index in reversed(range(len(self))):
            was_in_reply, is_in_reply = is_in_reply, self._api.is_reply(self.messages[index])
            if was_in_reply and not is_in_reply:
                yield index + 1

    def replaced(self, groups: Groups, reader: Reader) -> "History":
        if not groups:
            return self
        messages, items = list(self.messages), list(self.items)
        for index in sorted(groups, reverse=True):
            messages[index : index + 1] = groups[index]
            items[index : index + 1] = reader.messages(groups[index])
        return History(self._api, messages, items)
