"""Calling a user's function, so that a mistake in it is reported with their own line."""

import dis
import inspect
import math
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mpfl_sim.base.errors import InputError, printable, quoted

_PRODUCT = str(Path(__file__).parents[1] / "_")[:-1]
_LIBRARIES = ("<frozen", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))


class Mistake(InputError):
    """`source` is the user's line, and `key` says whose turn it was."""

    numerical = False  # whether too large a step could be the cause

    def when(self, *words: str) -> "Mistake":
        self.key = ", ".join(filter(None, (self.key, *words)))
        self.args = self.problem, self.key, self.source
        return self


def users_own(file: str) -> bool:
    """Whether the file is neither ours nor a library's."""
    return not file.startswith((_PRODUCT, *_LIBRARIES))


def read_only(array: np.ndarray) -> np.ndarray:
    (view := array.view()).flags.writeable = False
    return view


def _place(file: str, line: int | None, function: str) -> str:
    place = f"{Path(file).name}, line {line}"
    return printable(place if function == "<module>" else f"{place}, in {function}")


def _own_line(frames: Iterable[traceback.FrameSummary]) -> str:
    """The innermost line outside any library or, if the user's code is installed as one, the first that we called."""
    foreign = [frame for frame in frames if not frame.filename.startswith((_PRODUCT, "<frozen"))]
    own = [frame for frame in foreign if users_own(frame.filename)] or foreign[:1]
    return _place(own[-1].filename, own[-1].lineno, own[-1].name) if own else ""


def _return_line(function: Callable[..., Any]) -> str:
    """Its `return` if it has only one, and else its first line."""
    if (code := getattr(inspect.unwrap(function), "__code__", None)) is None:
        return quoted(function)
    lines = {op.positions.lineno for op in dis.get_instructions(code) if op.positions and "RETURN_" in op.opname}
    return _place(code.co_filename, lines.pop() if len(lines) == 1 else code.co_firstlineno, code.co_name)


def blame(error: BaseException, otherwise: str = "") -> Mistake:
    """An exception from a user's code, in one line."""
    if isinstance(error, Mistake):
        return error
    text, place = " ".join(str(error).split())[:400].rstrip("."), _own_line(traceback.extract_tb(error.__traceback__))
    problem = f"{type(error).__name__}: {text}." if text else f"{type(error).__name__}."
    if isinstance(error, InputError):
        problem = str(error)
    elif isinstance(error, SyntaxError) and error.filename:
        problem, place = f"{type(error).__name__}: {error.msg}.", _place(error.filename, error.lineno, "<module>")
    elif isinstance(error, ValueError) and "read-only" in text:
        problem = "this changes a read-only array, such as `joint`, in place. Work on a copy: joint.copy()."
    elif "type=frozen_instance" in text:
        problem = "all players share the method, so it cannot be changed. Keep this in player.state."
    elif getattr(error, "code", None) in ("model-field-missing-annotation", "model-field-overridden"):
        problem = 'each field needs a type, as in `beta: float = 0.9` and `kind: Literal["mine"] = "mine"`.'
    mistake = Mistake(printable(problem), source=place or otherwise)
    mistake.numerical = isinstance(error, ArithmeticError) or "math domain" in text
    mistake.__cause__ = error
    return mistake


@contextmanager
def blaming(otherwise: str) -> Iterator[None]:
    """Around code that is run once. `otherwise` names the place if no line of the user's is to blame."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise blame(error, otherwise)  # noqa: B904


class UserFunction:
    """One that returns numbers. Once `blown_up(*arguments)`, its failure is the run's divergence, and gives NaN."""

    def __init__(self, function: Callable[..., Any], blown_up: Callable[..., bool]) -> None:
        self._function, self._blown_up = function, blown_up
        self._invalid = ""  # the line of this call's first invalid operation

    def _note_invalid(self, *_: Any) -> None:
        self._invalid = self._invalid or _own_line(traceback.extract_stack(limit=8))

    def __call__(self, who: str, size: int, *arguments: Any, **keywords: Any) -> np.ndarray:
        """Its value, as a new flat array of this size."""
        return self.borrow(who, size, *arguments, **keywords).copy()

    def borrow(self, who: str, size: int, *arguments: Any, **keywords: Any) -> np.ndarray:
        """The same, but it may be the user's own array, which their next call may change."""
        self._invalid = ""
        try:
            with np.errstate(invalid="call", call=self._note_invalid):
                value = self._function(*arguments, **keywords)
        except (Exception, SystemExit) as error:
            if self._blown_up(*arguments):
                return np.full(size, np.nan)
            raise self._during(who, blame(error, _return_line(self._function)))  # noqa: B904
        try:
            vector = None if value is None else np.ascontiguousarray(value, dtype=float)
        except Exception:  # each library has its own for what it will not convert
            vector = None
        if vector is None or vector.shape != (size,):
            got = quoted(value) if vector is None else f"an array of shape {np.shape(value)}"
            problem = f"it returned {got}. Return a flat array of shape ({size},)."
            raise Mistake(problem, who, _return_line(self._function))
        if math.isnan(vector.dot(vector)) and not self._blown_up(*arguments):
            problem = "the result holds NaN. Look for 0 / 0, or for a root or a logarithm of a negative number."
            mistake = Mistake(problem, who, self._invalid or _return_line(self._function))
            mistake.numerical = True
            raise mistake
        return vector

    @staticmethod
    def _during(who: str, mistake: Mistake) -> Mistake:
        """A mistake in a game, met inside a method, has its player already."""
        return mistake if mistake.key else mistake.when(who)
