"""A quadratic game from a NumPy .npz archive."""

import io
import zipfile
import zlib
from typing import Literal

import numpy as np

from mpfl_sim.base.errors import InputError, at_key, counted, in_source, quoted, suggest
from mpfl_sim.games.base import Game, GameSpec, check_size
from mpfl_sim.games.quadratic import DenseGame
from mpfl_sim.spec import File

_ARRAYS = ("dims", "matrices", "offsets", "x0")
_HOW = "Save it with numpy.savez(path, dims=..., matrices=..., offsets=...)."


class FileGame(GameSpec):
    kind: Literal["file"] = "file"
    file: File

    def create(self, rng: np.random.Generator) -> Game:
        with at_key("file"), in_source(self.file.name):
            arrays = _read_arrays(self.file.data)
            dims = arrays["dims"]
            if dims.ndim != 1 or not dims.size or (dims < 1).any() or (dims % 1).any():
                raise InputError("it should list each player's dimension, as whole numbers of 1 or more.", "dims")
            size = int(dims.sum())
            samples = len(arrays["matrices"]) if arrays["matrices"].ndim == 3 else 0
            shapes = {"matrices": (samples or 1, size, size), "offsets": (samples, size), "x0": (size,)}
            for name, shape in shapes.items():
                if name in arrays and arrays[name].shape != shape:
                    raise InputError(
                        f"its shape is {arrays[name].shape}. With dims that add up to {size}, make it {shape}.",
                        name,
                    )
            start = arrays["x0"] if "x0" in arrays else rng.standard_normal(size)
            game = DenseGame(dims.astype(int).tolist(), arrays["matrices"], arrays["offsets"], start)
        facts = counted(game.players, "player"), counted(size, "dimension"), counted(samples, "sample")
        game.file_notes = {self.file.name: [f"{', '.join(facts)}."]}
        return game


def _read_arrays(data: bytes) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_size(unpacked / 8, "", "Use fewer samples.")
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            for name in archive:
                if name not in _ARRAYS and name.casefold().replace("_", "") in _ARRAYS:
                    raise InputError(f"the array {quoted(name)} is unknown. {suggest(name, _ARRAYS)}")
            arrays = {name: np.asarray(archive[name]) for name in _ARRAYS if name in archive}
    except InputError:
        raise
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"this is not a .npz archive of numeric arrays. {_HOW}") from None
    for name in _ARRAYS[:3]:
        if name not in arrays:
            raise InputError(f"this array is missing. {_HOW}", name)
    for name, array in arrays.items():
        if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
            raise InputError("it holds NaN, infinity or something that is not a real number. Replace those.", name)
    check_size(arrays["matrices"].size, "matrices", "Use fewer samples.")
    return {name: array.astype(float, copy=False) for name, array in arrays.items()}
