"""A scenario as it is stored: resolved TOML, with copies of its input files, that reruns to the same numbers."""

import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import tomli_w

from mpfl_sim.base.documents import map_leaves
from mpfl_sim.base.errors import InputError
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.migration import FORMAT, STORED_INPUT, upgrade_scenario
from mpfl_sim.base.store import INPUTS
from mpfl_sim.inputs.tables import read_cells
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.network import TCP_KEYS
from mpfl_sim.scenario.players import DEFAULTS
from mpfl_sim.scenario.schema import MAX_ROUNDS
from mpfl_sim.spec import to_document


def _store(files: dict[str, bytes], file: InputFile) -> str:
    name = re.sub(r"[^\w.-]", "_", file.name)[-100:]
    files[path := f"{INPUTS}{file.digest[:12]}-{name}"] = file.data
    return path


def without_code(document: dict[str, Any]) -> None:
    """A game written in Python is passed again on loading, and so is any object among a method's fields."""
    if not isinstance(document.get("game", {}).get("object", ""), str):
        del document["game"]["object"]
    for key, value in list(document.get("algorithm", {}).items()):
        try:
            tomli_w.dumps({key: value})
        except TypeError:
            document["algorithm"][key] = value.tolist() if hasattr(value, "tolist") else repr(value)


def upgrade_input(file: InputFile, format: int) -> InputFile:
    """Before format 3, a `1,200` between semicolons that nothing decided was a decimal. A further 0 says so."""
    with suppress(InputError):
        if format < 3 and (cells := read_cells(file)).delimiter == ";" and len(cells.decimal_marks) != 1:
            text = re.sub(r'(?m)((?:^|;)[\s"]*[+-]?[1-9]\d{0,2},\d{3})(?![\d.,])', r"\g<1>0", file.text)
            return file if text == file.text else InputFile(file.name, text.encode())
    return file


@dataclass(frozen=True)
class SavedScenario:
    text: str
    files: dict[str, bytes]  # by their paths in `text`, which hold a hash of the contents
    format: int = FORMAT

    @classmethod
    def to_edit(cls, model: Model) -> Self:
        """Only the keys that were given, with the variants: a scenario to work on, not the record of a run."""
        files: dict[str, bytes] = {}
        document = to_document(model.scenario, partial(_store, files), only_given=True)
        without_code(document)
        return cls(tomli_w.dumps(document), files)

    @classmethod
    def of(cls, model: Model) -> Self:
        files: dict[str, bytes] = {}
        store = partial(_store, files)
        scenario = model.scenario
        rounds = None if model.stop.rounds == MAX_ROUNDS and scenario.stop.time else model.stop.rounds
        stop = scenario.stop.model_copy(update={"rounds": rounds, "error": model.training.measure.kind})
        draws = model.draws if model.deployment.random and model.learning.random else None
        document = to_document(
            scenario.model_copy(update={"trials": model.stop.trials, "draws": draws, "stop": stop}), store
        )
        without_code(document)
        if "step_time" in model.deployment.fleet.defaulted:
            document["players"]["step_time"] = str(DEFAULTS["step_time"])
        for key in TCP_KEYS if not scenario.network.kind.tcp else ():
            if key not in scenario.network.model_fields_set:  # spelt out, it would be warned of
                del document["network"][key]
        document["players"] = dict(sorted(document["players"].items()))
        for key in ("sweep", "variants", *(name for name in ("events", "regions") if not document[name])):
            del document[key]
        if not scenario.scale.in_force:
            del document["scale"]
        return cls(tomli_w.dumps(document), files)

    @classmethod
    def read(cls, path: Path, format: int) -> Self:
        text = InputFile.read(path).text
        names = [name for name in STORED_INPUT.findall(text) if (path.parent / name).is_file()]
        return cls(text, {name: InputFile.read(path.parent / name).data for name in names}, format)

    def document(self) -> dict[str, Any]:
        """The scenario as a dictionary that `load` takes, with the input files in place of their paths."""

        def restore(value: Any) -> Any:
            if value not in self.files:
                return value
            return upgrade_input(InputFile(Path(value).name, self.files[value]), self.format)

        return map_leaves(restore, upgrade_scenario(tomllib.loads(self.text), self.format))

    def same_base(self, newer: Self) -> bool:
        """Whether each point that two grids both have is the same scenario, apart from defaults that have changed."""

        def by_content(value: Any) -> Any:
            """An upgraded copy of an input has another name."""
            return value.digest if isinstance(value, InputFile) else value

        documents = (upgrade_scenario(side.document(), self.format) for side in (self, newer))
        ours, theirs = (map_leaves(by_content, document) for document in documents)
        variants, apart = ours.get("variants", {}), dict.fromkeys(("name", "sweep", "variants"))
        kept = all(theirs.get("variants", {}).get(name) == changes for name, changes in variants.items())
        return kept and ours | apart == theirs | apart
