"""The pilot as one file."""

import re
from importlib.resources import files

_MODULES = ("wire", "amounts", "flags", "log", "lobby", "plan", "server", "player", "command")  # each after its imports
_OWN_IMPORT = re.compile(r"^from (?:__future__|mpfl_sim\.pilot\.\w+) import (?:\([^)]*\)|.*)\n", re.MULTILINE)
_HEAD = '''#!/usr/bin/env python3
"""The pilot of mpfl-sim. It needs Python 3.8 or later, and nothing else. Run it with --help."""

from __future__ import annotations
'''
_TAIL = 'if __name__ == "__main__":\n    sys.exit(main())\n'


def script_text() -> str:
    sources = (files("mpfl_sim.pilot").joinpath(f"{name}.py").read_text(encoding="utf-8") for name in _MODULES)
    return "\n\n".join([_HEAD, *(_OWN_IMPORT.sub("", source) for source in sources), _TAIL])
