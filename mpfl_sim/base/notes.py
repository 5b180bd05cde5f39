"""Warnings and advice. Programs go by a note's code, and only people read its text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any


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
