"""Made-up text of a given size, which is the same in every run."""

from functools import cache
from random import Random

CHARACTERS_PER_TOKEN = 4
WORDS = """
account answer archive balance branch budget change check client commit customer deploy draft error export field
folder import index invoice ledger limit merge module order owner packet payment policy queue record refund release
report review route schema search server ship signal stock table task test ticket update value vendor version
"""


@cache
def prose(label: str, tokens: int) -> str:
    """Numbered lines of about 80 characters. Those of two labels have no line in common."""
    random = Random(label)
    words = WORDS.split()
    lines = []
    room = tokens * CHARACTERS_PER_TOKEN
    while room > 0:
        lines.append(f"{label} {len(lines) + 1}: {' '.join(random.choices(words, k=10))}.")
        room -= len(lines[-1]) + 1
    return "\n".join(lines)[: tokens * CHARACTERS_PER_TOKEN].rstrip()
