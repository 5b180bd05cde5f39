"""Every kind of game against dense linear algebra, and games written in Python."""

import tracemalloc
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
from kit import file_game, mean_errors, simulate
from pytest import approx

import mpfl_sim
from mpfl_sim import InputError
from mpfl_sim.games.base import GameSpec

RNG = np.random.default_rng(0)
GAMES = {
    "n-player": {"kind": "n-player", "players": 3, "dim": 4, "samples": 6},
    "unequal": {"kind": "n-player", "dim": [1, 5, 2], "samples": 6},
    "alone": {"kind": "n-player", "players": 1, "dim": 3, "samples": 1},
    "minimax": {"kind": "minimax", "dim": [2, 3], "samples": 6},
    "robots": {"kind": "robots"},
    "cournot": {"kind": "cournot", "players": 7, "dim": 3, "samples": 6},
    "monopoly": {"kind": "cournot", "players": 1},
    "graph": {"kind": "graph", "dim": [2, 1, 3, 2, 2], "samples": 6},
    "sparse graph": {"kind": "graph", "players": 61, "dim": 10, "samples": 2, "coupling": 1},
    "personalized": {"kind": "personalized", "players": 4, "dim": 3, "samples": 6, "coupling": 2},
    "wide": {"kind": "n-player", "players": 2, "dim": 310, "samples": 1},
    "wide file": file_game([101, 3], 4 * np.eye(104) + np.tri(104) / 9, np.ones(104), np.ones(104)),
    "uncoupled": {"kind": "personalized", "players": 2, "dim": 2, "samples": 6, "coupling": 0},
    "file": file_game([2, 3], 4 * np.eye(5) + RNG.normal(size=(6, 5, 5)), RNG.normal(size=(6, 5)), np.ones(5)),
}
every_game = pytest.mark.parametrize("name", GAMES)


def build(table):
    return GameSpec.choose(table).build()


def gradients(game, x):
    """F(x) on each sample, from the costs that the players descend."""
    parts = [
        cost.own @ x[block] + cost.cross @ game.view(player, x[None])[0] + cost.offset
        for player, (block, cost) in enumerate(zip(game.blocks, game.costs, strict=True))
    ]
    return np.concatenate(parts, axis=1)


def dense(game):
    offset = gradients(game, np.zeros(len(game.start))).mean(axis=0)
    return np.array([gradients(game, unit).mean(axis=0) - offset for unit in np.eye(len(offset))]).T, offset


def test_every_kind_is_covered():
    assert {table["kind"] for table in GAMES.values()} | {"python", "data"} >= set(GameSpec.kinds)


@every_game
def test_equilibrium_and_constants_equal_a_dense_computation(name):
    game = build(GAMES[name])
    matrix, offset = dense(game)
    symmetric = (matrix + matrix.T) / 2
    assert game.equilibrium == approx(np.linalg.solve(matrix, -offset), abs=1e-10)
    assert game.constants.mu == approx(np.linalg.eigvalsh(symmetric)[0])
    assert game.constants.ell == approx(scipy.linalg.eigh(matrix.T @ matrix, symmetric, eigvals_only=True)[-1])
    assert game.constants.l_max == approx(max(np.linalg.norm(matrix[block, block], 2) for block in game.blocks))
    for player, block in enumerate(game.blocks):
        used = [other for other, columns in enumerate(game.blocks) if abs(matrix[block, columns]).max() > 1e-12]
        assert set(used) - {player} <= set(game.needs(player))


@pytest.mark.parametrize("name", ["unequal", "cournot", "personalized", "file"])
def test_variance_is_that_of_all_batches_of_two(name):
    game = build(GAMES[name])
    single = gradients(game, game.equilibrium)
    pairs = [(single[a] + single[b]) / 2 for a in range(6) for b in range(a)]
    assert game.variance(2, 0.5) == approx(np.mean(np.square(pairs).sum(axis=1)) + 0.25 * len(game.start))


@every_game
def test_iterates_equal_a_plain_loop(name):
    game, steps, rounds = build(GAMES[name]), 3, 5
    result = simulate(game=GAMES[name], algorithm={"local_steps": steps}, stop={"rounds": rounds})
    x, distances = game.start, []
    matrix, offset = dense(game)
    for _ in range(rounds + 1):
        distances.append(((x - game.equilibrium) ** 2).sum())
        following = x.copy()
        for block in game.blocks:
            mine = x.copy()
            for _ in range(steps):
                mine[block] -= result.step_size * (matrix[block] @ mine + offset[block])
            following[block] = mine[block]
        x = following
    assert mean_errors(result) == approx(np.array(distances) / distances[0], rel=1e-9)


def test_the_papers_game_has_its_spectra_and_is_skew():
    game = build({"players": 2, "dim": 4, "samples": 3, "coupling": 7})
    first, second = game.costs
    assert np.linalg.eigvalsh(first.own)[:, [0, -1]] == approx(np.array([[0.01, 1]] * 3))
    assert np.linalg.eigvalsh(first.cross)[:, [0, -1]] == approx(np.array([[0, 7]] * 3), abs=1e-12)
    assert second.cross == approx(-first.cross.transpose(0, 2, 1))


def test_cournot_outputs_are_positive():
    assert build({"kind": "cournot", "players": 200, "dim": 3}).equilibrium.min() > 0


def test_personalized_is_the_gradient_of_its_stated_cost():
    table = GAMES["personalized"]
    game, bare = build(table), build(table | {"coupling": 0})

    def penalty(x):  # (λ/2)‖x₀ − x̄‖², with λ = 2
        return ((x[:3] - x.reshape(4, 3).mean(axis=0)) ** 2).sum()

    slope = [(penalty(game.start + unit) - penalty(game.start - unit)) / 2 for unit in np.eye(12)[:3]]
    assert (gradients(game, game.start) - gradients(bare, game.start))[0, :3] == approx(slope)


def test_a_graph_game_is_coupled_along_its_edges_alone():
    game = build({"kind": "graph", "players": 4, "dim": 1, "graph": nx.path_graph(4)})
    assert [game.needs(player) for player in range(4)] == [[1], [0, 2], [1, 3], [2]]


@pytest.mark.parametrize("kind", ["cournot", "graph"])
def test_large_games_never_form_a_square_array(kind):
    table = {"kind": kind, "players": 600, "dim": 5, "samples": 1, "coupling": 1}
    build(GAMES["sparse graph"]).monotonicity()  # imports would count as memory
    tracemalloc.start()
    try:
        game = build(table)
        assert game.constants.mu > 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 3000**2 / 5
    assert abs(gradients(game, game.equilibrium)).max() < 1e-10


def test_wide_summed_games_have_their_constants_without_bisection(monkeypatch):
    monkeypatch.setattr("mpfl_sim.games.summed._MOST_BISECTION_WORK", 0)
    game = build({"kind": "personalized", "players": 3, "dim": 110, "samples": 2})
    assert game.monotonicity() == approx(np.linalg.eigvalsh(game.jacobian())[[0, -1]], rel=1e-9)


def test_a_thousand_markets_take_no_decomposition(monkeypatch):
    for name in ("eigh", "eigvalsh", "inv", "norm"):
        monkeypatch.delattr(np.linalg, name)
    # Each firm's own curvature is 0.5 to 1.5. The slope of 5 / 2 adds once to the least, and 3 times to the most.
    constants = build({"kind": "cournot", "players": 2, "dim": 1000}).constants
    assert (constants.mu, constants.ell, constants.l_max) == approx((3, 9, 6.5), abs=0.05)


def test_a_region_may_hold_more_players_than_a_sweep_has_points():
    game = {"kind": "cournot", "players": 20_002, "samples": 1}
    assert mpfl_sim.load({"game": game, "regions": [{"players": "0..20000"}]}).regions[0].players == (*range(20_001),)
    with pytest.raises(InputError, match="No game has so many"):
        mpfl_sim.load({"regions": [{"players": "0..100000"}]})


def test_the_instance_comes_from_the_game_seed_alone():
    def mu(**changes):
        return simulate(**{"game": GAMES["unequal"], "stop": {"rounds": 1}} | changes).game["mu"]

    assert mu() == mu(seed=5) != mu(game=GAMES["unequal"] | {"seed": 5})


def test_a_game_that_is_not_strongly_monotone_takes_only_a_numeric_step():
    rotation = file_game([1, 1], [[0, 1], [-1, 0]], [0, 0], [1, 0])
    with pytest.raises(InputError, match=r"algorithm\.step_size.*not strongly monotone.*Give a number"):
        simulate(game=rotation)
    result = simulate(game=rotation, algorithm={"step_size": 0.1}, stop={"rounds": 50})
    assert result.final_error == approx((1 + 0.1**2) ** 50)


def python_game(**changes):
    """Player i's gradient is xᵢ + xᵢ³ ± sin of the other's first coordinate."""

    def gradient(player, x):
        own = x[:2] if player == 0 else x[2:]
        return own + own**3 + (np.sin(x[2]) if player == 0 else -np.sin(x[0]))

    parts = {"dims": [2, 1], "x0": [1, -1, 0.5], "equilibrium": [0, 0, 0], "gradient": gradient} | changes
    return SimpleNamespace(**{name: part for name, part in parts.items() if part is not None})


def test_a_python_game_need_not_be_quadratic():
    game = python_game()
    scenario = {"algorithm": {"step_size": 0.1, "local_steps": 2}, "stop": {"epsilon": 1e-8}}
    result = mpfl_sim.simulate(mpfl_sim.load(scenario, game=game))
    x, rounds = np.array(game.x0), 0
    while x @ x > 1e-8 * 2.25:
        first, second = x.copy(), x.copy()
        for _ in range(2):
            first[:2] -= 0.1 * game.gradient(0, first)
            second[2:] -= 0.1 * game.gradient(1, second)
        x, rounds = np.r_[first[:2], second[2:]], rounds + 1
    assert (result.rounds_to_epsilon, result.final_error) == (rounds, approx(x @ x / 2.25))


def test_a_quadratic_python_game_equals_the_built_in_one():
    built = build(GAMES["robots"])
    matrix, offset = dense(built)
    game = SimpleNamespace(dims=[1] * 5, x0=built.start, equilibrium=built.equilibrium, **vars(built.constants))
    game.gradient = lambda player, x: matrix[player] @ x + offset[player]
    scenario = {"game": GAMES["robots"], "algorithm": {"local_steps": 4}, "stop": {"rounds": 10}}
    own = mpfl_sim.simulate(mpfl_sim.load(scenario, game=game))
    assert mean_errors(own) == approx(mean_errors(mpfl_sim.simulate(scenario)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gradient": None}, "has no `gradient`"),
        ({"dims": 3}, "game.dims"),
        ({"dims": [1.5, 1.5]}, "game.dims"),
        ({"x0": [1, 2]}, "game.x0: it should be a flat array of 3"),
        ({"equilibrium": [0, 0, np.nan]}, "game.equilibrium"),
        ({"gradient": lambda player, x: x}, r"gradient\(0, x0\)"),
        ({}, "μ, ℓ and Lmax are unknown"),
    ],
)
def test_a_faulty_python_game_is_explained(changes, message):
    with pytest.raises(InputError, match=message):
        mpfl_sim.load({}, game=python_game(**changes))


@pytest.mark.filterwarnings("error")
def test_a_vanishing_coupling_overflows_nothing():
    faint, weak = (build({"kind": "cournot", "coupling": coupling}).constants for coupling in (1e-320, 1e-12))
    assert (faint.mu, faint.ell) == approx((weak.mu, weak.ell))
