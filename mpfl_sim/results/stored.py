"""What the results of all commands share: a summary, tables and scenarios, saved as one folder."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Self

import numpy as np

from mpfl_sim.base import store
from mpfl_sim.base.files import expanded
from mpfl_sim.base.notes import Note, warning_keys, warnings_of
from mpfl_sim.results.folder import read_array, read_table, to_csv, to_json, to_npy
from mpfl_sim.scenario.saving import SavedScenario


@dataclass(frozen=True, repr=False, eq=False)
class Stored:
    """`summary` is the object that `--json` prints. Its keys are attributes too: `result.outcome`.

    Every other field is a scenario named in `scenario_files`, a table or an array. One that defaults to None is
    optional.
    """

    command: ClassVar[str]
    scenario_files: ClassVar[dict[str, str]] = {"scenario": "scenario.toml"}

    summary: dict[str, Any]
    scenario: SavedScenario

    def sentences(self) -> list[str]:
        """The result in words, with the answer first."""
        raise NotImplementedError

    def describe(self) -> list[str]:
        """With its warnings."""
        return [*self.sentences(), *(f"Warning: {text}" for text in self.summary["warnings"])]

    def warned(self, notes: Iterable[Note]) -> Self:
        return replace(self, summary=self.summary | warning_keys([*warnings_of(self.summary), *notes]))

    @classmethod
    def _text_columns(cls, summary: dict[str, Any]) -> tuple[str, ...]:
        """The columns that stay text even where they look like numbers."""
        return ("name", "site", "link", "source", "target", "peer", "choice")

    def __getattr__(self, key: str) -> Any:
        try:
            return self.__dict__["summary"][key]
        except KeyError:
            raise AttributeError(f"this result has no {key!r}") from None

    def __repr__(self) -> str:
        return "\n".join(self.describe())

    def _repr_html_(self) -> str:
        return resolve_name("mpfl_sim.report.page:notebook_html")(self)  # figures are drawn in a layer above

    @classmethod
    def _file_names(cls) -> dict[str, str]:
        """By field. The summary goes last, so that a folder which has one is whole."""
        parts = {field.name: cls.scenario_files.get(field.name, f"{field.name}.csv") for field in fields(cls)[1:]}
        return parts | {"summary": store.SUMMARY}

    def _files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for part, name in self._file_names().items():
            if isinstance(value := getattr(self, part), SavedScenario):
                files |= value.files
                value = value.text
            if isinstance(value, np.ndarray):
                files[name] = to_npy(value)
            elif value is not None:
                text = value if isinstance(value, str) else to_json(value) if part == "summary" else to_csv(value)
                files[name] = text.encode(errors="replace")
        return files

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write the result into a folder. One that holds results is refused, unless `force` is set."""
        store.check_free(expanded(folder), (), force)
        with store.or_beside(expanded(folder), files := self._files()):
            store.save(expanded(folder), files, replace=True)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Open a folder that `save` or `--out` wrote."""
        folder = expanded(folder)
        summary, own = store.read_summary(folder, cls.command), store.own_files(folder)
        parts: dict[str, Any] = {}
        for field in fields(cls)[1:]:
            name = cls._file_names()[field.name]
            if field.name in cls.scenario_files:
                parts[field.name] = SavedScenario.read(folder / name, summary["format"])
            elif name.endswith(".npy"):
                parts[field.name] = read_array(folder / name) if name in own else None
            elif field.default is not None or name in own:
                parts[field.name] = read_table(folder / name, cls._text_columns(summary))
        return cls(summary, **parts)
