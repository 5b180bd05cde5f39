"""Games from Python with noise, constraints, costs or no known equilibrium; and plugins."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import PLUGIN_ROUNDS, cli, mean_errors, simulate
from linear_game import LinearGame
from pytest import approx

import mpfl_sim
from mpfl_sim import InputError
from mpfl_sim.scenario.goal import measure
from mpfl_sim.scenario.model import Model


def run(game, step_size=0.1, stop=None, **algorithm):
    tables = {"algorithm": {"step_size": step_size, **algorithm}, "stop": stop or {"epsilon": 1e-4, "rounds": 600}}
    return mpfl_sim.simulate(mpfl_sim.load(tables, game=game))


def line(gradient, **parts):
    """One player on a line, from 1."""
    return SimpleNamespace(**{"dims": [1], "x0": [1.0], "equilibrium": [0.0], "gradient": gradient} | parts)


def noisy(player, x, rng):
    return x + (rng.standard_normal() if rng else 0)


class Cournot:
    """The price is 12 − Σx. Unit costs are 1, 2 and 11, and firm 0 can make at most 3.

    So firm 0 makes 3, firm 1 answers with (12 − 2 − 3) / 2 = 3.5, and at a price of 5.5 firm 2 stays out.
    """

    dims, x0, unit = (1, 1, 1), (1, 1, 1), (1, 2, 11)

    def gradient(self, player, x):
        return self.unit[player] - 12 + x.sum() + x[player]

    def project(self, player, action):
        return action.clip(0, 3 if player == 0 else None)

    def cost(self, player, x):
        return (self.unit[player] - 12 + x.sum()) * x[player]


@pytest.mark.parametrize("algorithm", [{}, {"kind": "pearl-svrg"}, {"step_size": "tuned", "extrapolation": 0.5}])
def test_a_constrained_game_ends_at_its_solution(algorithm, tmp_path):
    result = run(Cournot(), stop={"epsilon": 1e-16}, local_steps=3, **algorithm)
    assert (result.outcome, result.error) == ("reached", "residual")
    assert result.actions == approx(np.array([[3, 3.5, 0]]))
    assert list(result.players["final_cost"]) == approx([-4.5 * 3, -3.5 * 3.5, 0])
    result.save(tmp_path)
    assert (mpfl_sim.Result.load(tmp_path).actions == result.actions).all()


@pytest.mark.parametrize("kind", ["n-player", "cournot", "personalized", "graph"])
@pytest.mark.parametrize("dim", [2, 160])
def test_any_game_may_choose_the_residual(kind, dim):
    tables = {"game": {"kind": kind, "players": 4, "dim": dim, "samples": 2}, "algorithm": {"step_size": 1e-3}}
    game = Model.of(mpfl_sim.load(tables)).game
    result = simulate(stop={"rounds": 3, "error": "residual"}, **tables)
    last, first = (((game.jacobian() @ (x - game.equilibrium)) ** 2).sum() for x in (result.actions[0], game.start))
    assert result.final_error == approx(last / first)


def test_a_random_gradient_gets_trials_and_confirmation():
    result = run(line(noisy))
    # The floor is γ / (2 − γ).
    assert (result.outcome, result.summary["trials"], result.error_level) == ("noise-floor", 8, approx(0.1 / 1.9, 0.3))
    assert mean_errors(result) == approx(mean_errors(run(line(noisy))))


def test_so_does_one_that_draws_its_own_noise():
    own = np.random.default_rng(0)
    game = line(lambda player, x: noisy(player, x, own))
    assert run(game).outcome == "noise-floor"
    with pytest.raises(InputError, match="needs an exact gradient"):
        run(game, kind="pearl-svrg")
    game.equilibrium = None
    with pytest.raises(InputError, match="residual never vanishes"):
        run(game)


@pytest.mark.parametrize(
    "gradient", [noisy, lambda player, x, dice: noisy(player, x, dice), lambda player, x, *, rng=None: noisy(0, x, rng)]
)
def test_the_third_parameter_gets_the_generator(gradient):
    assert mean_errors(run(line(gradient))) == approx(mean_errors(run(line(noisy))))


@pytest.mark.parametrize("gradient", [lambda player, x, scale=2: scale * x, lambda player, x, rng, scale=2: scale * x])
def test_a_parameter_that_may_not_be_the_generator_is_refused(gradient):
    with pytest.raises(InputError, match=r"game\.gradient: .*`scale`.*call it `rng`"):
        run(line(gradient))


def test_variance_reduction_uses_one_minibatch_twice():
    result = run(line(noisy, exact_cost=10), kind="pearl-svrg", local_steps=2, stop={"epsilon": 1e-10})
    assert (result.rounds_to_epsilon, result.warnings) == (55, [])  # 0.9 ** (4 * 55) is the first under 1e-10
    assert result.players["compute_to_epsilon_s"][0] == approx(55 * (10 + 2 * 2) * 1e-3)


@given(st.integers(0, 2**32), st.sampled_from([1e-3, 1e-6, 1e-10]))
def test_an_equilibrium_is_refused_if_it_is_off_by_epsilon(seed, epsilon):
    game, direction = LinearGame(2), np.random.default_rng(seed).standard_normal(4)
    game.matrix = game.matrix * [[1], [1], [1], [1e-2]]  # a flat direction, which the residual hardly shows
    game.offset, truth = -game.matrix @ game.equilibrium, game.equilibrium
    move = direction / np.linalg.norm(direction) * np.linalg.norm(game.x0 - truth) * epsilon**0.5
    tables = {"algorithm": {"step_size": 0.1}, "stop": {"epsilon": epsilon}}
    game.equilibrium = truth + move / 2
    mpfl_sim.load(tables, game=game)
    game.equilibrium = truth + 2 * move
    with pytest.raises(InputError, match=r"game\.equilibrium: this is not an equilibrium"):
        mpfl_sim.load(tables, game=game)


def test_the_check_allows_for_noise_and_constraints():
    own = np.random.default_rng(0)
    with pytest.raises(InputError, match="not an equilibrium"):
        run(line(lambda player, x: noisy(player, x, own), equilibrium=[-1]))
    assert run(line(lambda player, x: x + 1, project=lambda player, x: x.clip(0))).outcome == "reached"


@pytest.mark.parametrize(
    ("fault", "problem"),
    [(lambda x: x[5], "IndexError"), (lambda x: [1, 2], r"shape \(2,\)"), (lambda x: np.log(-x), "NaN")],
)
def test_a_mistake_in_a_game_is_placed(fault, problem):
    game = line(lambda player, x: fault(x) if 0.2 < x[0] < 0.3 else x)
    with pytest.raises(
        InputError, match=rf"test_python_games.py, line \d+, in <lambda>: player 0, round 3: .*{problem}"
    ):
        run(game, 0.5)


def test_the_step_is_not_blamed_for_a_game_that_may_repel():
    assert "If no step helps" in run(line(lambda player, x: -x, equilibrium=None)).advice
    assert "The step is too large" in run(line(lambda player, x: x), 3).advice


@pytest.mark.parametrize(("name", "data"), [("mu", np.ones(2)), ("ell", "loss"), ("cost", np.ones(2)), ("project", 0)])
def test_data_under_a_reserved_name_is_refused(name, data):
    with pytest.raises(InputError, match=rf"game\.{name}: .*another name"):
        run(line(lambda player, x: x, **{name: data}))


@pytest.mark.parametrize(
    ("game", "stop", "code"),
    [
        (line(lambda player, x: x, equilibrium=[0.005]), {"epsilon": 1e-4}, "equilibrium-off"),
        (line(lambda player, x: x / abs(x)), {"epsilon": 1e-4}, "equilibrium-unchecked"),
        (
            line(lambda player, x: x + np.random.rand(), equilibrium=None),
            {"rounds": 1},
            "noisy-residual",
        ),
    ],
)
def test_an_unsure_measure_has_a_warning(game, stop, code):
    scenario = mpfl_sim.load({"algorithm": {"step_size": 0.1}, "stop": stop}, game=game)
    assert measure(scenario, scenario.game.build()).warning.code == code


def test_a_game_may_scribble_on_its_copy():
    def gradient(player, x):
        x *= 2
        return x

    assert run(line(gradient), 0.25, {"rounds": 2}).actions == approx(0.25)


def test_a_search_passes_over_steps_that_leave_the_games_domain():
    game = line(lambda player, x: np.log(x), x0=[9.0], equilibrium=[1.0])
    assert run(game, "tuned").outcome == "reached"


def test_a_plugin_serves_the_commands(plugin):
    assert "--plugin" in cli("run", "mine.toml").err
    assert cli("check", *plugin, "--json").json()["error"] == "residual"
    assert cli("run", *plugin, "--out", "out", "--json").json()["rounds_to_epsilon"] == PLUGIN_ROUNDS[0]
    assert cli("run", "out", *plugin[1:], "--json").json()["rounds_to_epsilon"] == PLUGIN_ROUNDS[0]
    assert "--plugin" in cli("run", "out").err
    assert cli("compare", *plugin, "--instances", 2, "--json").json()["warnings"] == []
    assert cli("tune", *plugin, "--json").json()["best"]["rounds_to_epsilon"] == 1
    assert 'Did you mean "Bowl"' in cli("run", *plugin, "--set", "game.object=Bowel").err


def test_a_stored_run_reports_without_its_plugin(plugin, tmp_path):
    assert cli("run", *plugin, "--out", "out").status == 0
    (tmp_path / "mine.py").unlink()
    subprocess.run([sys.executable, "-m", "mpfl_sim", "report", "out"], check=True, capture_output=True)
    assert "Ran damped" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("code", "problem"), [("\nx = (", "SyntaxError"), ("\n1 / 0", "ZeroDivisionError")])
def test_a_broken_plugin_is_placed(plugin, tmp_path, code, problem):
    (tmp_path / "mine.py").write_text(code)
    reply = cli("run", *plugin)
    assert reply.status == 2 and reply.err.startswith(f"mine.py, line 2: {problem}")
