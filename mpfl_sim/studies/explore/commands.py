"""The command line that runs one row."""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mpfl_sim.base.documents import read_value
from mpfl_sim.base.plugins import plugins_in_use
from mpfl_sim.studies.values import written


def _word(text: str) -> str:
    """In double quotes where those mean the same to every shell."""
    quoted = shlex.quote(text)
    return quoted if quoted == text or re.search(r'["$`\\!%]', text) else f'"{text}"'


def _typed(value: Any) -> str:
    """As `--set` reads it back."""
    return value if isinstance(value, str) and value and read_value(value) == value else written(value, 0)


def _from_here(path: str) -> str:
    with suppress(ValueError):
        return str(Path(path).relative_to(Path.cwd()))
    return path


def run_command(scenario: str, variant: str | None, changes: Mapping[str, Any]) -> str:
    words = ["mpfl-sim", "run", scenario]
    if variant is not None:
        words += [f"--variant={variant}"] if variant.startswith("-") else ["--variant", variant]
    words += [word for path, _ in plugins_in_use() for word in ("--plugin", _from_here(path))]
    words += [word for key, value in changes.items() for word in ("--set", f"{key}={_typed(value)}")]
    return " ".join(map(_word, words))
