"""TOML text: finding a scenario, parsing it, and reading `KEY=VALUE`. It loads nothing heavy."""

import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mpfl_sim.base.errors import InputError, printable, quoted, suggest
from mpfl_sim.base.files import InputFile, expanded, is_file

_DEEPEST = 64
# What a line that is not TOML may hold, and the remedy.
_SLIPS = {
    "^```": "Remove the lines of the code fence.",
    "[“”‘’]": "Use straight quotes.",
    "\xa0": "Replace the no-break space with a plain one.",
    r"=\s*-?\d+,\d": "Use a decimal point, not a comma.",
    r"\\": "Write a path with forward slashes.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"^[\w.]+:": "Write key = value, not key: value.",
    ";": "Separate a list's items with commas, not semicolons.",
    r"^[^=\[][^=]*$": "Start a title or a comment with #.",
}


def shallow(value: Any, depth: int = 0) -> Any:
    """The value itself, unless tables, lists and dotted keys nest so deeply that walking them could fill the stack."""
    if depth > _DEEPEST:
        raise InputError(f"keys or lists are nested over {_DEEPEST} deep. Flatten them.")
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            shallow(item, depth + 1 + str(key).count(".") + str(key).count("["))
    return value


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """A copy of nested tables and lists, with `change` applied to all else."""
    if isinstance(value, Mapping):
        return {key: map_leaves(change, item) for key, item in value.items()}
    return [map_leaves(change, item) for item in value] if isinstance(value, list | tuple) else change(value)


def bundled() -> dict[str, Path]:
    """The scenarios that ship inside the wheel, or that lie beside the package in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "bundled" if (package / "bundled").is_dir() else package.parent / "scenarios"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def locate(source: str | Path) -> Path:
    """A file, a bundled name, or a folder of results."""
    path, names = expanded(source), bundled()
    for found in (path, names.get(str(source), path), path / "scenario.toml"):
        if is_file(found):
            return found
    remedy = "Check the path." if path.suffix and path.stem not in names else suggest(path.stem, names)
    raise InputError(f"there is no such file or bundled scenario. {remedy}", source=printable(str(source)))


def read_toml(path: Path) -> dict[str, Any]:
    text = re.sub(r"\r(?!\n)", "\n", InputFile.read(path).text)
    try:
        return shallow(tomllib.loads(text))
    except (RecursionError, InputError):
        raise InputError("the file is nested too deeply. Flatten it.", source=printable(path.name)) from None
    except ValueError as error:
        found = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        line = text.split("\n")[int(found[1]) - 1].strip() if found else ""
        place = f" in {quoted(line)}" if line else ""
        raise InputError(
            f"this is not valid TOML: {error}{place}. {_remedy(line)}", source=printable(path.name)
        ) from None


def _remedy(line: str) -> str:
    usual = 'Write each key once, as key = value, with text and units in quotes: latency = "40 ms".'
    return next((remedy for slip, remedy in _SLIPS.items() if re.search(slip, line)), usual)


def read_value(text: str) -> Any:
    """A value typed on the command line: TOML if it is that, and otherwise text, such as `40 ms`."""
    try:
        return shallow(tomllib.loads(f"value = {text}")["value"])
    except (ValueError, RecursionError):
        text = text.strip()
    if items := re.fullmatch(r"\[([^][{}]+)\]", text):  # the shell takes the quotes out of ["1 ms","2 ms"]
        return [read_value(item) for item in items[1].split(",")]
    return float(text) if re.fullmatch(r"\.\d+([eE]-?\d+)?", text) else text


def read_assignment(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`. With nothing after the sign, the value is None, which removes the key."""
    key, sign, value = text.partition("=")
    if not sign or not key.strip():
        raise InputError(f"{quoted(text)} is not KEY=VALUE. Write it as in algorithm.local_steps=20.")
    return key.strip(), read_value(value) if value.strip() else None
