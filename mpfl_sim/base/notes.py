"""Warnings and advice. Programs go by a note's code, and only people read its text."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Note:
    code: str  # the kind of note, in a few words: "one-trial"
    text: str

    def about(self, subject: str) -> "Note":
        """The same, said of one file, entry or point among several."""
        return Note(self.code, f"{subject}: {self.text}")


def warning_keys(notes: Iterable[Note]) -> dict[str, list[str]]:
    """As a summary holds them, each once."""
    distinct = dict.fromkeys(notes)
    return {"warnings": [note.text for note in distinct], "warning_codes": [note.code for note in distinct]}


def warnings_of(summary: Mapping[str, Any]) -> list[Note]:
    return list(map(Note, summary.get("warning_codes", ()), summary.get("warnings", ())))


def grouped(notes: Mapping[Subject, Iterable[Note]], name: Callable[[list[Subject]], str]) -> list[Note]:
    """Each warning once, after the `name` of those that it concerns, unless that is all of them."""
    holders: dict[Note, list[Subject]] = {}
    for subject, own in notes.items():
        for note in dict.fromkeys(own):
            holders.setdefault(note, []).append(subject)
    return [note if len(own) == len(notes) else note.about(name(own)) for note, own in holders.items()]
