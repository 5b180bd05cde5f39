"""The one exception for bad input, and the wording that its messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Input that cannot be used. It reads `source: key: problem`, and the problem ends with the remedy."""

    def __init__(self, problem: str, key: str = "", source: str = "") -> None:
        super().__init__(problem, key, source)
        self.problem, self.key, self.source = problem, key, source

    def __str__(self) -> str:
        return ": ".join(part for part in (self.source, self.key, self.problem) if part)

    def under(self, key: str) -> "InputError":
        """The same error, seen from the table or list that holds `key`."""
        if self.source:
            return InputError(str(self), key)
        dot = "." if key and self.key and not self.key.startswith("[") else ""
        return (UnknownKey if isinstance(self, UnknownKey) else InputError)(self.problem, key + dot + self.key)


class UnknownKey(InputError):
    """A key that its table, or that table's kind, does not have."""


@contextmanager
def at_key(key: str) -> Iterator[None]:
    """Name the scenario key in any input error raised inside."""
    try:
        yield
    except InputError as error:
        raise error.under(key) from error.__cause__


@contextmanager
def in_source(source: str) -> Iterator[None]:
    """Name the file in any input error raised inside."""
    try:
        yield
    except InputError as error:
        if error.source == source:
            raise
        inner = error.under("")
        raise type(inner)(inner.problem, inner.key, source) from error.__cause__


def quoted(value: object) -> str:
    """A user's value as a message shows it: short, and with control characters spelled out."""
    text = printable(str(value))
    text = text if len(text) <= 60 else f"{text[:40]}...{text[-17:]}"
    return f'"{text}"' if isinstance(value, str) else text


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the names nearest to `word`, or lists what there is."""
    names = {name.casefold(): name for name in known}
    near = get_close_matches(word.casefold(), names, n=3)
    if near:
        return f"Did you mean {' or '.join(quoted(names[name]) for name in near)}?"
    if len(names) > 16:
        near = get_close_matches(word.casefold(), names, n=5, cutoff=0)
        return f"The nearest names are {', '.join(quoted(names[name]) for name in near)}."
    return f"Choose from {', '.join(map(quoted, names.values()))}."


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    """The first few names in quotes, and a count of the rest."""
    return _first_few([quoted(name) for name in names])


def name_players(players: Iterable[int | str]) -> str:
    """`player 2`, `players 0, 1, 4`, or the first few and a count."""
    return name_numbers("player", players)


def name_numbers(noun: str, numbers: Iterable[int | str]) -> str:
    items = [str(number) for number in numbers]
    return f"{noun}{'' if len(items) == 1 else 's'} {_first_few(items)}"


def name_link(a: str, b: str) -> str:
    return f"link {quoted(a)} – {quoted(b)}"


def _first_few(items: list[str]) -> str:
    more = f" and {len(items) - 8:,} more" if len(items) > 8 else ""
    return ", ".join(items[:8]) + more
