"""Input files, held by content so that they can be hashed, copied and sent to a worker."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import inf
from pathlib import Path
from typing import Any

from mpfl_sim.base.errors import InputError, quoted

MAX_FILE_BYTES = 1 << 30
# Left to weigh the letters, the library takes some valid UTF-8, such as "São Paulo20 ms", for Windows-1252.
_UNWEIGHED: dict[str, Any] = {"steps": 1, "chunk_size": 1, "threshold": inf, "preemptive_behaviour": False}


# Path's own methods raise on "~nobody", on a name that is too long, and in a folder that may not be read.
def expanded(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113


@dataclass(frozen=True)
class InputFile:
    name: str
    data: bytes = field(repr=False)

    @staticmethod
    def read(path: Path) -> "InputFile":
        try:
            if not path.is_file():
                raise InputError(f'there is no file "{path}". Check the path and its folder.')
            status = path.stat()
            if status.st_size > MAX_FILE_BYTES:
                raise InputError(f"{quoted(path.name)} is over the limit of 1 GiB. Use a smaller file.")
            return _read(path.absolute(), status.st_mtime_ns, status.st_ctime_ns, status.st_size)
        except OSError as error:
            raise InputError(f'cannot read "{path}": {error.strerror}. Check the path and its rights.') from None

    @property
    def text(self) -> str:
        """A byte-order mark decides, and otherwise the first encoding that fits."""
        from charset_normalizer import from_bytes

        match = from_bytes(self.data, cp_isolation=["utf_8", "utf_16", "cp1252"], **_UNWEIGHED).best()
        if match is None or "\0" in (text := str(match)):
            raise InputError("this is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.", source=self.name)
        return text

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


@lru_cache(maxsize=64)
def _read(path: Path, *_stamp: int) -> InputFile:
    """The points of a sweep share one copy of a file, until it changes on disk."""
    file = InputFile(path.name, path.read_bytes())
    # A result folder's copy has its hash before its name, and goes by the name alone.
    prefix, _, name = file.name.partition("-")
    return InputFile(name, file.data) if len(prefix) == 12 and file.digest.startswith(prefix) else file
