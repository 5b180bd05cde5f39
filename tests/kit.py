"""Small helpers for tests that go through a whole scenario."""

import contextlib
import io
import json
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hypothesis import settings

import mpfl_sim
from mpfl_sim.base.files import InputFile
from mpfl_sim.cli import main

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"


def examples(count):
    """For an expensive property. It gets a third of them, unless MPFL_ALL_EXAMPLES is set."""
    return settings(max_examples=count if os.environ.get("MPFL_ALL_EXAMPLES") else count // 3)


def npz(**arrays):
    data = io.BytesIO()
    np.savez(data, **arrays)
    return InputFile("game.npz", data.getvalue())


def file_game(dims, matrices, offsets, x0):
    """A `[game]` table. A single matrix is one sample."""
    matrices, offsets = np.array(matrices, float, ndmin=3), np.array(offsets, float, ndmin=2)
    return {"kind": "file", "file": npz(dims=dims, matrices=matrices, offsets=offsets, x0=x0)}


def bowl(dim=1):
    """One player with F(x) = x, who starts at distance 1. A step γ multiplies the error by (1 − γ)²."""
    return file_game([dim], np.eye(dim), np.zeros(dim), np.full(dim, dim**-0.5))


def simulate(**tables):
    return mpfl_sim.simulate(tables)


def fault(name, variant=None, changes=None):
    """Run a scenario of tests/data/faults."""
    scenario = mpfl_sim.load(DATA / "faults" / f"{name}.toml")
    return mpfl_sim.simulate(mpfl_sim.load(scenario, scenario.variants.get(variant, {}) | (changes or {})))


def mean_errors(result):
    return result.history.groupby("round")["error"].mean().to_numpy()


def warning(result, code):
    """The text of its warnings with this code, of which it must have one at least."""
    assert code in result.warning_codes, result.warnings
    return " ".join(text for own, text in zip(result.warning_codes, result.warnings, strict=True) if own == code)


class Reply(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=refuse)


def cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Reply(status, out.getvalue(), err.getvalue())


PLUGIN = """
from typing import Literal
import threading
import mpfl_sim

LOCK = threading.Lock()  # which cannot be pickled


class Damped(mpfl_sim.Method):
    kind: Literal["damped"] = "damped"
    share: float = 1.0

    def update(self, player, joint):
        with LOCK:
            return player.action - self.share * player.step_size * player.gradient(player.action, joint)


class Bowl:
    dims, x0 = [1], [1.0]

    def __init__(self, seed):
        self.slope = 1 / (1 + seed)

    def gradient(self, player, joint):
        return self.slope * joint
"""
PLUGIN_SCENARIO = """
game = { kind = "python", object = "Bowl" }
algorithm = { kind = "damped", step_size = 0.5 }
stop = { epsilon = 1e-3 }
variants = { base = {}, half = { "algorithm.share" = 0.5 } }
"""
PLUGIN_ROUNDS = [5, 13]  # 0.5 ** 10 and 0.75 ** 26 are the first under 1e-3
