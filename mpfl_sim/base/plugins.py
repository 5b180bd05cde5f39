"""The Python files that `--plugin` names. Nothing else makes mpfl-sim run a file."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from mpfl_sim.base.errors import InputError, printable, quoted, suggest
from mpfl_sim.base.files import InputFile, expanded
from mpfl_sim.base.user_code import blaming

# A file's path and its bytes, so that a worker on another machine needs no copy.
Plugin = tuple[str, bytes]

_IN_USE: dict[Plugin, ModuleType] = {}


def read_plugin(path: Path) -> Plugin:
    return str(expanded(path).absolute()), InputFile.read(expanded(path)).data


def plugins_in_use() -> list[Plugin]:
    return list(_IN_USE)


def use_plugins(plugins: Iterable[Plugin]) -> None:
    """These replace any earlier ones."""
    _IN_USE.clear()
    for number, plugin in enumerate(dict.fromkeys(plugins)):
        path = Path(plugin[0])
        # A file called random.py must not take that module's place. Pickles name the module, so workers must agree.
        module = ModuleType(f"mpfl_plugin_{number}_" + re.sub(r"\W", "_", path.stem))
        module.__file__, sys.modules[module.__name__] = str(path), module
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # for its own imports
        with blaming(printable(path.name)):
            exec(compile(plugin[1], path, "exec"), vars(module))
        _IN_USE[plugin] = module


def is_game(value: Any) -> bool:
    return hasattr(value, "gradient") or hasattr(value, "gradient_at")


def find_game(name: str) -> Any:
    if not _IN_USE:
        raise InputError(f"{quoted(name)} is a name in a Python file. Pass that file with --plugin FILE.py.")
    names = {key: value for module in _IN_USE.values() for key, value in vars(module).items()}
    if name not in names:
        games = [key for key, value in names.items() if is_game(value) and type(value) is not ModuleType]
        remedy = suggest(name, games) if games else "Define it there, with `dims`, `x0` and `gradient`."
        raise InputError(f"no plugin defines {quoted(name)}. {remedy}")
    return names[name]
