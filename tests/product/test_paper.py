"""The published results of arXiv 2501.08263. With MPFL_WHOLE_PAPER=1 every noisy tail runs, not just three."""

import os

import numpy as np
import pandas as pd
import pytest
from kit import mean_errors, simulate
from pytest import approx

from mpfl_sim.games.base import GameSpec

WHOLE = bool(os.environ.get("MPFL_WHOLE_PAPER"))


def run(reference, game, row, rounds, **more):
    algorithm = {"local_steps": int(row.tau), "step_size": float(row.step_size)}
    algorithm |= {"batch": int(row.get("batch", 0)) or "full", "noise_std": float(row.get("noise_std", 0))}
    table = {"kind": "file", "file": reference / "paper" / f"{game}.npz"}
    return simulate(game=table, algorithm=algorithm, stop={"rounds": int(rounds)}, output={"every": 1}, **more)


@pytest.mark.parametrize(
    ("name", "constants"),
    [
        ("nplayer", (0.447282, 507.76, 0.566791)),
        ("minimax", (0.464810, 59.845, 0.566288)),
        ("robots", (10.194, 14.694, 14.16667)),
    ],
)
def test_constants(reference, name, constants):
    game = simulate(game={"kind": "file", "file": reference / "paper" / f"{name}.npz"}, stop={"rounds": 1}).game
    assert (game["mu"], game["ell"], game["l_max"]) == approx(constants, rel=5e-5)


def test_the_papers_own_ell_gives_its_theory_steps(reference):
    game = {"kind": "file", "file": reference / "paper" / "nplayer.npz", "ell": 562.0816}
    result = simulate(game=game, algorithm={"local_steps": 20}, stop={"rounds": 1})
    assert result.step_size == approx(8.32976264924237e-05, rel=1e-5)


def test_built_in_robots_are_the_papers(reference):
    game, theirs = GameSpec.choose({"kind": "robots"}).build(), np.load(reference / "paper" / "robots.npz")
    assert game.jacobian() == approx(theirs["matrices"][0])
    assert [cost.offset.item() for cost in game.costs] == approx(theirs["offsets"][0])


def test_noise_free_curves(reference):
    curves = pd.read_csv(reference / "paper" / "curves.csv").query("batch == 0 and noise_std == 0")
    curves = curves.query("relative_error > 1e-6")
    assert len(curves) > 70
    for (_, game, _), rows in curves.groupby(["figure", "game", "tau"]):
        errors = mean_errors(run(reference, game, rows.iloc[0], rows["round"].max()))
        # A plain loop too is 2.3e-10 from the published 1.118847e-6.
        assert errors[rows["round"]] == approx(rows["relative_error"].to_numpy(), rel=2e-4, abs=3e-10)


def test_heatmap(reference):
    for _, cell in pd.read_csv(reference / "paper" / "heatmap.csv").iterrows():
        result = run(reference, "heatmap", cell, cell.rounds)
        if cell.relative_error < 1e12:
            assert result.final_error == approx(cell.relative_error, rel=2e-4)
        else:
            assert result.outcome == "diverged"


@pytest.mark.parametrize("place", range(24) if WHOLE else [1, 6, 12])
def test_noisy_tails(reference, place):
    row = pd.read_csv(reference / "paper" / "tails.csv").iloc[place]
    tail = mean_errors(run(reference, row.game, row, row.last_round, trials=5))[row.first_round :]
    assert tail.mean() == approx(row.relative_error, rel={"nplayer": 0.25, "minimax": 0.3, "robots": 0.04}[row.game])
