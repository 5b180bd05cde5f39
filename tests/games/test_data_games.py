"""Games on data, against a plain loop and scikit-learn."""

from typing import Literal

import numpy as np
import pandas as pd
import pytest
from kit import cli, warning
from pytest import approx

import mpfl_sim
from mpfl_sim import InputError, figures
from mpfl_sim.games.rows import deal, hold_out
from mpfl_sim.learning.algorithm import Algorithm
from mpfl_sim.scenario.model import Model

SITES, DECAY, COUPLING = ["Bern", "Oslo", "Rome"], 0.05, 0.7


def table():
    """Oslo has no test rows, and Rome never sees an owl."""
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.normal([0, 5, -1], [1, 30, 0.1], (90, 3)), columns=["a", "b", "c"])
    rows["site"] = rng.choice(SITES, 90, p=[0.5, 0.2, 0.3])
    rows["y"] = rows["a"] + rows["b"] / 30 + rng.normal(0, 0.6, 90)
    rows["bird"] = np.array(["wren", "crow", "owl"])[np.digitize(rows["y"], [-0.5, 0.8])]
    rows.loc[(rows["site"] == "Rome") & (rows["bird"] == "owl"), "bird"] = "crow"
    return rows.assign(held=(rng.random(90) < 0.3) & (rows["site"] != "Oslo"))


ROWS = table()
TARGETS = {"logistic": "bird", "ridge": "y"}


def scenario(model="logistic", **changes):
    game = {"kind": "data", "file": ROWS, "model": model, "target": TARGETS[model], "player": "site", "test": "held"}
    game |= {"features": ["a", "b", "c"], "weight_decay": DECAY, "coupling": COUPLING}
    tables = {"game": game, "network": {"transport": "ideal"}, "players": {"latency": "10 ms"}}
    return mpfl_sim.load(tables, {key.replace("__", "."): value for key, value in changes.items()})


def run(model="logistic", **changes):
    return mpfl_sim.simulate(scenario(model, **changes))


def parts(model, held):
    """Each site's features and targets."""
    x, trained = ROWS[["a", "b", "c"]].to_numpy(), ~ROWS["held"]
    x = np.c_[(x - x[trained].mean(axis=0)) / x[trained].std(axis=0), np.ones(90)]
    y = pd.get_dummies(ROWS["bird"]).to_numpy(float) if model == "logistic" else ROWS[["y"]].to_numpy()
    return [(x[own], y[own]) for own in ((ROWS["site"] == site) & (ROWS["held"] == held) for site in SITES)]


def predict(x, w):
    return x @ w if w.shape[1] == 1 else np.exp(x @ w) / np.exp(x @ w).sum(axis=1, keepdims=True)


def loop(model, rounds, steps, sizes, fedavg=False):
    """The weights after each round."""
    train = parts(model, False)
    history = [np.zeros((3, 4, train[0][1].shape[1]))]
    for _ in range(rounds):
        old, new = history[-1], history[-1].copy()
        for i, (x, y) in enumerate(train):
            for _ in range(steps):
                mean = (old.sum(axis=0) - old[i] + new[i]) / 3
                pull = 0 if fedavg else COUPLING * (1 - 1 / 3) * (new[i] - mean)
                new[i] -= sizes[i] * (x.T @ (predict(x, new[i]) - y) / len(x) + DECAY * new[i] + pull)
        if fedavg:
            new[:] = np.average(new, axis=0, weights=[len(x) for x, _ in train])
        history.append(new)
    return history


def scores(model, weights):
    """Each test row's mistake and loss, by site."""
    found = []
    for (x, y), w in zip(parts(model, True), weights, strict=True):
        guess = predict(x, w)
        loss = ((guess - y) ** 2 / 2 if model == "ridge" else -y * np.log(guess)).sum(axis=1)
        found.append(np.array([guess.argmax(axis=1) != y.argmax(axis=1), loss]))
    return found


@pytest.mark.parametrize("kind", ["pearl-sgd", "fedavg"])
@pytest.mark.parametrize("model", TARGETS)
def test_the_iterates_and_scores_are_a_plain_loops(model, kind):
    sizes = [0.1, 0.3, 0.2]
    result = run(model, algorithm__kind=kind, algorithm__local_steps=3, algorithm__step_size=sizes, stop__rounds=12)
    history = loop(model, 12, 3, sizes, kind == "fedavg")
    errors, losses = np.array([np.hstack(scores(model, weights)).mean(axis=1) for weights in history]).T
    assert result.actions[0] == approx(history[-1].ravel(), abs=1e-12)
    assert list(result.history["test_loss"]) == approx(losses, abs=1e-12)
    assert list(result.history["error"]) == approx(losses if model == "ridge" else errors, abs=1e-12)
    assert list(result.history["test_error"]) == approx(errors + (np.nan if model == "ridge" else 0), nan_ok=True)
    own = [rows[1].mean() if rows.size else np.nan for rows in scores(model, history[-1])]
    assert list(result.players["test_loss"]) == approx(own, nan_ok=True)
    assert list(result.players["name"]) == SITES and list(result.players["step_size"]) == sizes
    # 12 or 4 weights of 8 bytes: each player downloads one mean.
    assert result.bytes_down == 12 * 3 * 8 * history[0][0].size


@pytest.mark.parametrize("model", TARGETS)
def test_without_coupling_the_equilibrium_is_scikit_learns_fit(model):
    linear = pytest.importorskip("sklearn.linear_model")
    found = Model.of(scenario(model, game__coupling=0)).game.equilibrium.reshape(3, 4, -1)
    for (x, y), weights in zip(parts(model, False)[:2], found, strict=False):  # it would drop the class that Rome lacks
        if model == "ridge":
            fit = linear.Ridge(DECAY * len(x), fit_intercept=False).fit(x, y)
        else:
            fit = linear.LogisticRegression(C=1 / (DECAY * len(x)), fit_intercept=False, tol=1e-12, solver="newton-cg")
            fit.fit(x, y.argmax(axis=1))
        assert weights.ravel() == approx(fit.coef_.T.ravel(), abs=1e-8)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"algorithm__kind": "pearl-prox"},
        {"algorithm__kind": "pearl-svrg", "algorithm__batch": 4, "algorithm__refresh": 2, "trials": 2},
        {"algorithm__kind": "fedavg", "algorithm__local_steps": 1},
        {"algorithm__kind": "fedavg", "algorithm__local_steps": 1, "stop__error": "residual"},
        {"sync__kind": "async", "players__step_time": ["1 ms", "2 ms", "3 ms"]},
        {"compression__kind": "top-k", "compression__fraction": 0.5},
        {"peers__protocol": "gossip", "stop__error": "residual"},
    ],
    ids=str,
)
def test_the_default_step_reaches_the_solution(changes):
    result = run(**{"algorithm__local_steps": 4, "stop__epsilon": 1e-16, "stop__rounds": 2000} | changes)
    assert result.outcome == "reached" and not result.warnings


def test_a_method_draws_the_minibatches_of_the_compiled_steps(monkeypatch):
    monkeypatch.setattr(Algorithm, "kinds", dict(Algorithm.kinds))

    class Plain(mpfl_sim.Method):
        kind: Literal["plain"] = "plain"

        def update(self, player, joint):
            x = player.action
            for _ in range(player.local_steps):
                x = x - player.step_size * player.gradient(x, joint, player.draw())
            return x

    keys = {"algorithm__batch": 20, "algorithm__local_steps": 3, "algorithm__noise_std": 0.1, "stop__rounds": 4}
    assert run(algorithm__kind="plain", **keys).actions == approx(run(**keys).actions, abs=1e-12)


def test_minibatches_are_distinct_rows_with_equal_chances():
    from mpfl_sim.learning.row_steps import draw_rows

    states, order, drawn = np.ones(1, np.uint64), np.arange(5), np.zeros((3000, 3), np.int64)
    for chosen in drawn:
        draw_rows(states, 0, order, chosen)
    assert list(order) == [0, 1, 2, 3, 4] and (np.diff(np.sort(drawn)) > 0).all()
    assert np.bincount(drawn.ravel()) / 3000 == approx([3 / 5] * 5, abs=0.03)


def test_a_full_gradient_takes_each_player_its_own_rows():
    players = run(algorithm__kind="pearl-svrg", algorithm__batch=20, algorithm__local_steps=3, stop__rounds=2).players
    assert list(players["gradients_per_update"]) == approx([6 + max(len(x) / 20, 1) for x, _ in parts("ridge", False)])


def test_a_target_beyond_the_equilibrium_is_announced_and_ends_early(caplog):
    best = np.hstack(scores("logistic", loop("logistic", 60, 10, [0.6] * 3)[-1]))[0].mean()
    result = run(stop__error="test-error", stop__epsilon=0.01, algorithm__local_steps=4)
    assert f"{100 * (1 - best):.4g}% accuracy" in warning(result, "out-of-reach") and result.warnings[0] in caplog.text
    assert (result.outcome, result.error_level) == ("plateau", approx(best)) and result.rounds < 1000
    warning(run(stop__error="test-error", stop__epsilon=0.95), "met-at-start")


def test_a_step_that_blows_up_is_no_accuracy():
    assert run(algorithm__step_size=50, stop__rounds=200).outcome == "diverged"


def test_timelines_that_share_their_rounds_share_their_scores():
    jitter = {"distribution": "uniform", "low": "1 ms", "high": "9 ms", "per": "use"}
    history = run(players__step_time=jitter, trials=3, stop__rounds=5).history
    assert list(history["test_loss"]) == approx(list(run(stop__rounds=5).history["test_loss"]) * 3)


def test_fedavg_and_pearl_race_to_one_target():
    variants = {"fedavg": {"algorithm.kind": "fedavg"}, "loose": {"game.coupling": 0.1}}
    given = scenario(stop__error="test-loss", stop__epsilon=0.8, game__test=0.4, variants=variants)
    result = mpfl_sim.compare(given, instances=2)
    assert result.ranking["speedup"].notna().all() and not result.warnings
    assert "first to a test loss of 0.8" in str(result)
    with pytest.raises(InputError, match="has one instance"):
        mpfl_sim.compare(given, instances=2, overrides={"game.test": "held"})


def test_a_folder_holds_the_dataframe_and_reruns(tmp_path):
    result = run(stop__error="test-error", stop__epsilon=0.45)
    assert str(result).startswith("Reached 55% accuracy after")
    result.save(tmp_path / "out")
    again = cli("run", tmp_path / "out", "--json").json()
    assert again == result.summary


def test_figures_show_accuracy_whatever_the_run_stopped_on():
    result = run(stop__epsilon=1e-3)
    line, dots = (draw(result).axes[0].lines[0] for draw in (figures.accuracy, figures.player_accuracy))
    assert line.get_ydata() == approx(100 * (1 - result.history["test_error"]))
    assert list(dots.get_xdata()) == approx(list(100 * (1 - result.players["test_error"])), nan_ok=True)


def test_a_players_table_is_matched_by_name(tmp_path):
    (file := tmp_path / "sites.csv").write_text("name,step_time\nrome,3 ms\nBern,1 ms\nOslo,2 ms\n")
    assert list(run(players__file=str(file), stop__rounds=1).players["compute_s"]) == approx([0.001, 0.002, 0.003])


def test_random_splits():
    rng, classes, everything = np.random.default_rng(0), np.arange(1000) % 4, np.ones(1000, bool)
    assert set(np.bincount(even := deal(classes, 7, None, everything, rng))) == {142, 143}
    assert list(np.bincount(even[hold_out(even, 0.25, rng)])) == [36] * 7
    skewed = pd.crosstab(classes, deal(classes, 7, 1e-3, everything, rng))
    assert skewed.shape == (4, 7) and (skewed.max(axis=1) > 240).all()
    assert not hold_out(np.arange(3), 0.9, rng).any()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"game__players": 3}, "game.players: the column"),
        ({"game__player": None}, "game.player: whose"),
        ({"game__player": None, "game__players": 80}, "rows to train on"),
        ({"game__features": ["a", "bird"]}, "game.target names"),
        ({"game__target": "y"}, 'game.model = "ridge"'),
        ({"game__model": "ridge"}, "needs numbers"),
        ({"game__model": "ridge", "game__target": "y", "stop__error": "test-error"}, "test-loss"),
        ({"game__test": 0, "stop__error": "test-error"}, "no test rows"),
        ({"game__test": 25}, "share under 1"),
        ({"game__file": "sklearn:mnist"}, "digits"),
        ({"game__weight_decay": 0, "stop__error": "relative"}, "Raise game.weight_decay"),
        ({"stop__error": "test-error", "stop__epsilon": 95}, "write 0.05"),
        ({"stop__error": "test_error"}, 'Did you mean "test-error"'),
        ({"players__name": ["Oslo", "Bern", "Rome"]}, "sorted names"),
        ({"algorithm__step_size": [0.1, 0.2]}, "2 values for 3 players"),
    ],
)
def test_bad_input(changes, words):
    with pytest.raises(InputError, match=words):
        scenario(**changes)


def test_its_defaults_go_with_it_and_idle_keys_are_warned_of():
    other = mpfl_sim.load(scenario(), {"game.kind": "cournot", "game.players": 3})
    assert (other.server.sends, other.algorithm.step_size.kind) == ("others", "theory")
    warning(run(game__alpha=0.1, stop__rounds=1), "no-effect")
