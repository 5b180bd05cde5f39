"""The command line that runs one row, in the folder of its results."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mpfl_sim.base.documents import read_value
from mpfl_sim.base.plugins import plugins_in_use
from mpfl_sim.studies.values import written

_RUN = "mpfl-sim", "run", "scenario.toml"


def _word(text: str) -> str:
    """In double quotes where those mean the same to every shell."""
    quoted = shlex.quote(text)
    return quoted if quoted == text or re.search(r'["$`\\!%]', text) else f'"{text}"'


def _typed(value: Any) -> str:
    """As `--set` reads it back."""
    return value if isinstance(value, str) and value and read_value(value) == value else written(value, 0)


def _seen_from(folder: Path | None, path: str) -> str:
    with suppress(ValueError):  # on another drive
        return os.path.relpath(Path(path).resolve(), folder.resolve()) if folder else path
    return path


def in_folder(command: str) -> str:
    """Before format 3, a command named the user's own file, where that was."""
    return " ".join(map(_word, [*_RUN, *shlex.split(command)[len(_RUN) :]]))


def run_command(folder: Path | None, variant: str | None, changes: Mapping[str, Any]) -> str:
    words = list(_RUN)
    if variant is not None:
        words += [f"--variant={variant}"] if variant.startswith("-") else ["--variant", variant]
    words += [word for path, _ in plugins_in_use() for word in ("--plugin", _seen_from(folder, path))]
    words += [word for key, value in changes.items() for word in ("--set", f"{key}={_typed(value)}")]
    return " ".join(map(_word, words))
