"""Which player each of a file's labels stands for: a row's id, a graph's node, or a log's player."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

WHOLE_NUMBER = r"(\d{1,9})(?:[.,]0)?"  # a spreadsheet may save 3 as 3.0


class Numbering(NamedTuple):
    players: dict[str, int]  # of each label that is a number, counted from 0
    first: int  # the number of the file's first player


def by_number(labels: Collection[str], count: int, spelling: str = WHOLE_NUMBER) -> Numbering | None:
    """None if most labels are no numbers. They count from 1 if none is 0 and one is too high to count from 0."""
    matches = [match for label in labels if (match := re.fullmatch(spelling, label))]
    if 2 * len(matches) < len(labels):
        return None
    numbers = {match.string: int(match[1]) for match in matches}
    first = int(min(numbers.values()) > 0 and max(numbers.values()) >= count)
    return Numbering({label: number - first for label, number in numbers.items()}, first)


def by_name(names: Sequence[str | None]) -> dict[str, int]:
    """The player of each name that only one has."""
    uses = Counter(names)
    return {name: player for player, name in enumerate(names) if name and uses[name] == 1}
