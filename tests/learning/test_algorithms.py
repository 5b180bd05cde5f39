"""Gradient noise, PEARL-Prox and FedAvg, against plain loops and stationary variances."""

import numpy as np
import pytest
from kit import bowl, file_game, mean_errors, simulate
from pytest import approx

from mpfl_sim import InputError

# Two scalar players, strongly coupled: μ = Lmax = 1 and ℓ = 1 + 3² = 10.
MATRIX = np.array([[1.0, 3], [-3, 1]])
SPIRAL = file_game([1, 1], MATRIX, [0, 0], [1, 0])
# Three players' own costs ½aᵢw² + bᵢw. FedAvg leaves an antisymmetric coupling out.
A, B, X0 = np.array([1.0, 2, 6]), np.array([3.0, -1, 7]), np.array([1.0, 2, 6])
SHARED = file_game([1, 1, 1], np.diag(A) + 0.1 * (np.tri(3) - np.tri(3).T), B, X0)


def floor(game, **algorithm):
    result = simulate(game=game, algorithm=algorithm, trials=400, stop={"rounds": 150, "error": "absolute"})
    return mean_errors(result)[30:].mean()


@pytest.mark.parametrize("local_steps", [1, 7])
@pytest.mark.parametrize("batch", [1, 2, 3])
def test_minibatches_are_fresh_and_without_replacement(batch, local_steps):
    # x ← (1 − γ)x − γξ has the variance γ·Var ξ / (2 − γ). The offsets' variance is 5, and a batch's
    # is 5 (4 − b) / 3b. With replacement it would be 5 / b.
    game = file_game([1], np.ones((4, 1, 1)), [[-3], [-1], [1], [3]], [1])
    variance = 5 * (4 - batch) / (3 * batch)
    assert floor(game, step_size=0.5, batch=batch, local_steps=local_steps) == approx(variance / 3, rel=0.04)


def test_players_draw_their_own_batches():
    # At γ = 1 the first two land on ±1, and the third on their difference, which one shared draw would make 0.
    matrix = [[1, 0, 0], [0, 1, 0], [-1, 1, 1]]
    game = file_game([1, 1, 1], [matrix] * 2, [[1, 1, 0], [-1, -1, 0]], [1, 1, 1])
    assert floor(game, step_size=1, batch=1) == approx(1 + 1 + 2, rel=0.03)


def test_additive_noise_goes_on_each_coordinate():
    assert floor(bowl(3), step_size=0.5, noise_std=2) == approx(3 * 2**2 / 3, rel=0.03)


def test_a_batch_of_all_samples_is_the_full_gradient():
    full, whole = (
        simulate(game={"samples": 7}, algorithm={"batch": batch}, stop={"rounds": 5}) for batch in ("full", 7)
    )
    assert (whole.final_error, whole.trials["trial"].size) == (full.final_error, 1)


def test_prox_converges_where_pearl_sgd_diverges():
    algorithm, stop = {"local_steps": 50, "step_size": 0.05}, {"epsilon": 1e-10}
    assert simulate(game=SPIRAL, algorithm=algorithm, stop=stop).outcome == "diverged"
    assert simulate(game=SPIRAL, algorithm=algorithm | {"kind": "pearl-prox"}, stop=stop).outcome == "reached"


def test_prox_equals_a_plain_loop_at_its_default_weight_and_step():
    weight = 10 + 2 * np.sqrt(10)  # ℓ + 2·Lmax·√κ
    x, errors = np.array([1.0, 0]), [1.0]
    for _ in range(6):
        y = x
        for _ in range(4):
            y = y - (y + (MATRIX - np.eye(2)) @ x + weight * (y - x)) / (weight + 1)
        x = y
        errors.append(x @ x)
    result = simulate(game=SPIRAL, algorithm={"kind": "pearl-prox", "local_steps": 4}, stop={"rounds": 6})
    assert (result.step_size, mean_errors(result)) == (approx(1 / (weight + 1)), approx(errors))


def test_prox_refuses_a_step_above_twice_its_default():
    with pytest.raises(InputError, match=r"algorithm\.step_size: 0\.21 is above .* = 0\.2,"):
        simulate(game=SPIRAL, algorithm={"kind": "pearl-prox", "prox_weight": 9, "step_size": 0.21})


@pytest.mark.parametrize(("error", "scale"), [("relative", 16), ("absolute", 1)])
def test_fedavg_with_one_step_is_gradient_descent_on_the_sum(error, scale):
    # It starts at the mean, 3, and the minimiser is −Σb / Σa = −1.
    w, errors = 3.0, []
    for _ in range(6):
        errors.append((w + 1) ** 2 / scale)
        w -= 0.1 * (A * w + B).sum() / 3
    result = simulate(game=SHARED, algorithm={"kind": "fedavg", "step_size": 0.1}, stop={"rounds": 5, "error": error})
    assert mean_errors(result) == approx(errors)
    assert (result.bytes_up, result.bytes_down) == (6 * 3 * 8, 5 * 3 * 8)


def test_fedavg_drifts_to_the_fixed_point_of_its_local_steps():
    # After τ steps a player has covered the share 1 − (1 − γa)^τ of the way to its own minimiser.
    shares = 1 - (1 - 0.1 * A) ** 10
    rest = (shares * -B / A).sum() / shares.sum()
    algorithm = {"kind": "fedavg", "step_size": 0.1, "local_steps": 10}
    result = simulate(game=SHARED, algorithm=algorithm, stop={"rounds": 200, "epsilon": 1e-9})
    assert (result.outcome, result.error_level) == ("plateau", approx((rest + 1) ** 2 / 16))
    assert "FedAvg's drift" in result.advice
