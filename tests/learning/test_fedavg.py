"""FedAvg and FedBuff, against plain NumPy loops."""

import numpy as np
import pytest
from kit import file_game, mean_errors
from pytest import approx

import mpfl_sim

# Six players' own costs ½⟨w, Aᵢw⟩ + ⟨bᵢ, w⟩, under unequal penalties on their differences.
N, STEPS, STEP = 6, 3, 0.1
_rng = np.random.default_rng(0)
A = np.array([root @ root.T + 0.5 * np.eye(2) for root in _rng.normal(0, 0.7, (N, 2, 2))])
B, X0, WEIGHTS = _rng.normal(size=(N, 2)), _rng.normal(3, 1, (N, 2)), _rng.uniform(0, 2, N)
MATRIX = np.kron(WEIGHTS[:, None] * (np.eye(N) - 1 / N), np.eye(2)) + np.einsum("ij,ikl->ikjl", np.eye(N), A).reshape(
    12, 12
)
START, TARGET = X0.mean(axis=0), np.linalg.solve(A.sum(axis=0), -B.sum(axis=0))
STEP_TIMES = [f"{prime**0.5} s" for prime in (2, 3, 5, 7, 11, 13)]  # so that no two answers tie
REGIONS = [{"players": [0, 1, 2]}, {"players": [3, 4]}]


class InPython:
    dims, x0, equilibrium = [2] * N, X0.ravel(), np.linalg.solve(MATRIX, -B.ravel())

    def gradient(self, player, joint):
        return (MATRIX @ joint + B.ravel())[2 * player : 2 * player + 2]


def run(rounds=8, game=None, **tables):
    scenario = {
        "trials": 1,
        "game": {} if game else file_game([2] * N, MATRIX, B.ravel(), X0.ravel()),
        "algorithm": {"kind": "fedavg", "local_steps": STEPS, "step_size": STEP},
        "players": {"step_time": STEP_TIMES},
        "network": {"transport": "ideal"},
        "stop": {"rounds": rounds},
        "output": {"spans": rounds + 1},
    }
    return mpfl_sim.simulate(mpfl_sim.load(scenario, tables, **({"game": game} if game else {})))


def change(player, model):
    own = model
    for _ in range(STEPS):
        own = own - STEP * (A[player] @ own + B[player])
    return own - model


def agrees(result, models):
    errors = ((np.array(models) - TARGET) ** 2).sum(axis=1) / ((START - TARGET) ** 2).sum()
    assert mean_errors(result) == approx(errors, rel=1e-9)
    assert result.actions[0] == approx(np.tile(models[-1], N), rel=1e-9)


def averaged(samples, server_step=1):
    models = [START]
    for players in samples:
        models.append(models[-1] + server_step * np.mean([change(player, models[-1]) for player in players], axis=0))
    return models


@pytest.mark.parametrize("tables", [{}, {"game": InPython()}, {"regions": REGIONS}])
def test_a_barrier_averages_everyone(tables):
    result = run(**tables)
    agrees(result, averaged([range(N)] * 8))
    assert "other-target" not in result.warning_codes


def test_a_fleets_unpacked_steps_are_the_same(monkeypatch):
    monkeypatch.setattr("mpfl_sim.learning.fedavg._MOST_PACKED", 0)
    agrees(run(), averaged([range(N)] * 8))


@pytest.mark.parametrize("more", [{}, {"extra": 2, "late": "drop"}])
@pytest.mark.parametrize("server_step", [None, 0.5])
def test_a_sample_averages_those_that_answered(more, server_step):
    result = run(sync={"kind": "sample", "count": 3} | more, **{"algorithm.server_step": server_step})
    samples = result.spans.query("kind == 'send'").groupby("round")["player"].apply(list)
    assert list(map(len, samples)) == [3] * 8
    agrees(result, averaged(samples, server_step or 1))


@pytest.mark.parametrize("concurrency", [None, 4])
def test_buffered_changes_move_the_model_by_their_share_of_those_at_work(concurrency):
    result = run(30, sync={"kind": "quorum", "count": 2, "concurrency": concurrency})
    # With no latency, a download at a publication's instant is of that one. The last at work have no span yet.
    times, models = result.history["time_s"].to_numpy(), [START]
    updates = result.spans.query("kind == 'compute'")
    for round in range(1, 31):
        came = updates[updates["round"] == round]
        starts = np.searchsorted(times, came["start_s"], "right") - 1
        mean = np.mean([change(player, models[k]) for player, k in zip(came["player"], starts, strict=True)], axis=0)
        # The first answer's place has been filled again, and the second's is not yet.
        models.append(models[-1] + 2 / (concurrency + 1 if concurrency else N) * mean)
    agrees(result, models)


def test_under_overlap_a_change_is_from_the_model_before():
    models = [START]
    for round in range(8):
        models.append(models[-1] + np.mean([change(player, models[max(round - 1, 0)]) for player in range(N)], axis=0))
    agrees(run(sync={"overlap": True}), models)


def test_a_region_averages_in_each_of_its_rounds_and_sends_one_model():
    models = [START]
    for _ in range(8):
        regional = models[-1]
        for _ in range(2):
            regional = regional + np.mean([change(player, regional) for player in range(4)], axis=0)
        models.append((4 * regional + sum(models[-1] + change(player, models[-1]) for player in (4, 5))) / N)
    result = run(regions=[{"players": [0, 1, 2, 3], "rounds": 2}])
    agrees(result, models)
    links = result.links.set_index("link")["bytes"]
    assert (links["server downlink"], links["server uplink"]) == (9 * 3 * 16, 8 * 3 * 16)


def largest(vector):
    return np.where(abs(vector) == abs(vector).max(), vector, 0)


def test_changes_go_compressed_and_a_model_does_to_those_that_hold_the_last():
    result = run(12, sync={"kind": "sample", "count": 4}, compression={"kind": "top-k", "fraction": 0.5})
    models, held, down = [START], {}, 0
    for players in result.spans.query("kind == 'send'").groupby("round")["player"].apply(list):
        down += sum(12 if player in held else 16 for player in players)
        held = {p: held[p] + largest(models[-1] - held[p]) if p in held else models[-1] for p in players}
        models.append(models[-1] + np.mean([largest(change(player, held[player])) for player in players], axis=0))
    agrees(result, models)
    assert (result.bytes_up, result.bytes_down) == (12 * 4 * 12, down)


@pytest.mark.parametrize(("first", "second"), [(0, 0), (10, 10), (0.1, 7)])
def test_a_penalty_vanishes(first, second):
    game = file_game([1, 1], [[1 + first, -first], [-second, 1 + second]], [-1, -3], [0, 0])
    algorithm = {"kind": "fedavg", "step_size": 0.5, "local_steps": 2}
    result = mpfl_sim.simulate({"game": game, "algorithm": algorithm, "stop": {"rounds": 3}})
    assert result.actions[0] == approx([2 - 2 / 4**3] * 2)


def test_a_built_in_penalty_vanishes_too():
    tables = {"algorithm": {"kind": "fedavg", "step_size": 0.3}, "stop": {"rounds": 5}}
    games = ({"kind": "personalized", "players": 2, "dim": 1, "coupling": weight} for weight in (0.001, 10))
    weak, strong = (mpfl_sim.simulate(tables | {"game": game}).actions for game in games)
    assert weak == approx(strong)


def test_a_python_game_without_an_equilibrium_is_judged_by_the_mean_gradient():
    game = InPython()
    game.equilibrium = None
    gradients = np.array([A.mean(axis=0) @ model + B.mean(axis=0) for model in averaged([range(N)] * 8)])
    assert mean_errors(run(game=game)) == approx((gradients**2).sum(axis=1) / (gradients[0] ** 2).sum())


@pytest.mark.parametrize("variant", ["wait", "deadline", "extra", "buffered"])
def test_the_fleet_converges_with_the_default_steps(variant):
    changes = {"trials": 1, "network.transport": "ideal", "stop.rounds": 60 if variant == "buffered" else 12}
    result = mpfl_sim.simulate(mpfl_sim.load("fleet", mpfl_sim.load("fleet").variants[variant] | changes))
    assert mean_errors(result)[-3:].mean() < 0.3


def test_a_sample_that_cannot_reach_epsilon_settles():
    result = run(600, sync={"kind": "sample", "count": 3}, output={"spans": 0}, **{"stop.epsilon": 1e-12})
    assert result.outcome == "plateau" and "server_step" in result.advice
