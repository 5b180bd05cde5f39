"""Variants, overrides and grids mean the same in every command. Round 0 ends after one latency."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from kit import cli, warning
from pytest import approx

import mpfl_sim

BASE = {"game": {"kind": "cournot", "players": 2}, "players": {"latency": "3 ms"}, "stop": {"epsilon": 2}}
FILE = """
game = { kind = "cournot", players = 2 }
players.latency = "3 ms"
stop.epsilon = 2
[variants.far]
players.latency = "100 ms"
[variants.none]
"players.latency" = "unset"
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/study.toml").write_text(FILE)
    return "in/study.toml"


def test_a_table_of_overrides_keeps_the_variants_other_keys(study):
    reply = cli("run", study, "--variant", "far", "--set", 'players={step_time="2 ms"}', "--json")
    assert reply.json()["time_to_epsilon_s"] == approx(0.1)
    ranking = mpfl_sim.compare(study, overrides={"players": {"step_time": "2 ms"}}).ranking
    assert ranking["time_to_epsilon_s"].tolist() == approx([0, 0.003, 0.1])


def test_an_override_beats_a_variant_however_it_is_nested(study):
    reply = cli("run", study, "--variant", "far", "--set", "players.latency=7 ms", "--json")
    assert reply.json()["time_to_epsilon_s"] == approx(0.007)


@pytest.mark.parametrize(
    ("tables", "grid"),
    [
        ({"variants": {"a": {}, "b": {"players.latency": None}}}, {}),
        ({"sweep": {"players.latency": ["3 ms", None]}}, {}),
        ({}, {"players.latency": ["3 ms", None]}),
    ],
)
def test_a_removal_is_saved_with_its_sweep(tables, grid, tmp_path):
    first = mpfl_sim.sweep(BASE | tables, tmp_path / "first", grid=grid, jobs=1)
    for result in (first, mpfl_sim.sweep(tmp_path / "first", jobs=1)):
        assert result.results["time_to_epsilon_s"].tolist() == approx([0.003, 0])


def test_a_varied_path_may_be_relative_to_the_working_folder(study, tmp_path):
    (tmp_path / "a.csv").write_text("latency\n5 ms\n6 ms\n")
    changes = {"variants": None, "players.latency": None}
    first = mpfl_sim.sweep(study, "out", grid={"players.file": ["a.csv"]}, overrides=changes, jobs=1)
    (tmp_path / "a.csv").unlink()
    for result in (first, mpfl_sim.sweep("out", jobs=1)):
        assert result.results["time_to_epsilon_s"].tolist() == approx([0.006])


def test_a_folder_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    mpfl_sim.simulate(BASE).save("~/run")
    assert (tmp_path / "run/summary.json").exists()
    assert mpfl_sim.Result.load("~/run").outcome == "reached"


def test_a_syntax_error_is_found_whatever_its_key_says(tmp_path):
    (tmp_path / "a.toml").write_text('[variants."baseline 20"]\n' * 2)
    reply = cli("check", tmp_path / "a.toml")
    assert reply.status == 2 and "at line 2" in reply.err


class Tupled(NamedTuple):
    dims: tuple
    x0: np.ndarray
    equilibrium: np.ndarray

    def gradient(self, player, x):
        return x


@dataclass
class Classed:
    dims: tuple
    x0: np.ndarray
    equilibrium: np.ndarray
    gradient = Tupled.gradient


@pytest.mark.parametrize("kind", [Tupled, Classed])
def test_games_from_python_compare(kind):
    one, other = (kind((2,), np.ones(2), np.zeros(2)) for _ in range(2))
    tables = {"algorithm": {"step_size": 0.5}, "stop": {"epsilon": 1e-3}}
    games = {"a": one, "b": one, "c": other}
    result = mpfl_sim.compare(mpfl_sim.load(tables, {"name": name}, game=game) for name, game in games.items())
    assert result.ranking["rounds_to_epsilon"].tolist() == [5] * 3
    assert result.warning_codes.count("other-game") == 1 and '"c"' in warning(result, "other-game")


def test_a_sweep_over_epsilon_names_no_better_design():
    assert "differ in ε" in repr(mpfl_sim.sweep(BASE, grid={"stop.epsilon": [2, 3]}, jobs=1))
    assert "differ in ε" not in repr(mpfl_sim.sweep(BASE, grid={"players.latency": ["1 s", "2 s"]}, jobs=1))


def test_a_sweep_over_any_key_of_the_game_names_no_better_design():
    assert "in the game" in repr(mpfl_sim.sweep(BASE, grid={"game.samples": [5, 6]}, jobs=1))


def test_a_refused_run_makes_no_folder(study, tmp_path):
    assert cli("run", study, "--set", "algorithm.batch=1000000", "--out", "out").status == 2
    assert not (tmp_path / "out").exists()
