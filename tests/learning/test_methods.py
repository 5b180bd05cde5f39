"""A method of the user's own: its time, what it sees, and its mistakes."""

import inspect
import random
import re
from types import SimpleNamespace
from typing import Literal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import PLUGIN, bowl, cli, file_game, mean_errors
from pytest import approx

import mpfl_sim
from mpfl_sim import InputError, Method, figures
from mpfl_sim.learning.algorithm import PearlSgd


class MySgd(Method):
    kind: Literal["my-sgd"] = "my-sgd"

    def update(self, player, joint):
        x = player.action
        for _ in range(player.local_steps):
            x = x - player.step_size * player.gradient(x, joint)
        return x


class Scripted(Method):
    kind: Literal["scripted"] = "scripted"
    script: object
    uses_rng = False

    def update(self, player, joint):
        return self.script(player, joint)


GAME = {"players": 3, "dim": 2, "samples": 6, "coupling": 0.3}
PLAYERS = {"step_time": ["1 ms", "2 ms", "7 ms"], "latency": ["1 ms", "5 ms", "2 ms"], "uplink": "1 Mbit/s"}
JITTER = {"distribution": "lognormal", "median": "2 ms", "sigma": 0.5, "per": "use"}
AWAY = [{"kind": "offline", "player": 1, "at": "20 ms", "until": "70 ms"}]
DESIGNS = {
    "barrier": {},
    "async": {"sync": {"kind": "async"}},
    "quorum": {"sync": {"kind": "quorum", "count": 2}},
    "deadline": {"sync": {"kind": "deadline", "deadline": "10 ms"}},
    "sample": {"sync": {"kind": "sample", "count": 2}},
    "relay": {"peers": {"protocol": "relay"}},
    "gossip": {"peers": {"protocol": "gossip"}},
    "non-blocking": {"peers": {"protocol": "gossip", "wait": False}},
    "overlap": {"sync": {"overlap": True}},
    "regions": {"regions": [{"players": [0, 2], "rounds": 2}]},
    "sums": {"server": {"sends": "needed"}},
}
ANSWER = ("outcome", "rounds_to_epsilon", "time_to_epsilon_s", "bytes_to_epsilon", "rounds", "time_s", "bytes_total")


def assert_alike(tables, **algorithm):
    built_in, own = (
        mpfl_sim.simulate(tables | {"algorithm": {"kind": kind, "step_size": 0.1} | algorithm})
        for kind in ("pearl-sgd", "my-sgd")
    )
    assert {key: own.summary[key] for key in ANSWER} == approx({key: built_in.summary[key] for key in ANSWER})
    assert own.history.to_numpy() == approx(built_in.history.to_numpy())
    assert own.actions == approx(built_in.actions)
    return own


@pytest.mark.parametrize("design", DESIGNS)
def test_pearl_sgd_as_a_method_is_the_built_in(design):
    tables = {"game": GAME, "players": PLAYERS, "stop": {"epsilon": 0.05}} | DESIGNS[design]
    assert assert_alike(tables | ({"trials": 2} if design == "sample" else {}), local_steps=3).outcome == "reached"


@settings(max_examples=15)
@given(
    design=st.sampled_from(list(DESIGNS)),
    game=st.sampled_from([GAME, GAME | {"kind": "cournot"}, GAME | {"kind": "graph", "graph": "path"}]),
    compression=st.sampled_from(["none", "top-k", "quantize"]),
    events=st.sampled_from([[], AWAY]),
    players=st.sampled_from([PLAYERS, {"step_time": JITTER}, {"step_time": "1 ms", "latency": "0 s"}]),
    batch=st.sampled_from([2, "full"]),
    noise_std=st.sampled_from([0, 0.1]),
)
def test_it_is_so_in_every_setting(design, game, compression, events, players, batch, noise_std):
    tables = {"game": game, "players": players, "events": events, "compression": {"kind": compression}, "trials": 2}
    assert_alike(tables | DESIGNS[design] | {"stop": {"rounds": 15}}, local_steps=2, batch=batch, noise_std=noise_std)


def scripted(script, changes=None, game=None):
    algorithm = {"kind": "scripted", "script": script, "step_size": 0.1}
    tables = {"game": GAME, "algorithm": algorithm, "players": {"step_time": "1 ms", "latency": "0 s"}, "trials": 2}
    tables["players"] |= {"uplink": "unlimited", "downlink": "unlimited"}
    return mpfl_sim.simulate(mpfl_sim.load(tables | {"stop": {"rounds": 5}}, changes, game=game))


def test_each_gradient_takes_time():
    def script(player, joint):
        samples = player.draw()
        for _ in range(player.updates):
            assert (
                player.gradient(player.action, joint, samples) == player.gradient(player.action, joint, samples)
            ).all()
        return player.action - 0.1 * player.gradient(player.action, joint, "full")

    # Five full gradients at 6 / 4 step times, and twice 0 + 1 + 2 + 3 + 4 minibatches.
    assert scripted(script, {"algorithm.batch": 4}).time_s == approx(0.0075 + 0.020)


def test_trials_that_take_different_times_get_their_own_timelines():
    class Lazy(Method):
        kind: Literal["lazy"] = "lazy"

        def update(self, player, joint):
            for _ in range(count := player.rng.integers(1, 9)):
                player.gradient(player.action, joint)
            return player.action + count

    tables = {"game": bowl(), "algorithm": {"kind": "lazy", "step_size": 1}, "stop": {"rounds": 9}}
    result = mpfl_sim.simulate(tables | {"players": {"step_time": "1 s", "latency": "0 s"}})
    assert result.own_timelines and result.trials["time_s"].nunique() > 1
    assert list(result.trials["time_s"]) == approx(result.actions[:, 0] - 1, abs=1e-3)  # it counts its gradients


def test_a_player_sees_what_it_was_sent():
    def first_sight(changes):
        seen = {}
        result = scripted(lambda player, joint: seen.setdefault(player.index, joint)[player.block], changes)
        return seen[0], result.actions[0]

    path = {"game.kind": "graph", "game.graph": "path"}
    for changes in (path, {"game.kind": "cournot"}):
        seen, start = first_sight(changes)
        assert seen == approx(start)
    seen, start = first_sight(path | {"server.sends": "needed"})
    assert seen == approx([*start[:4], 0, 0])


class Leading(MySgd):
    kind: Literal["leading"] = "leading"

    def publish(self, joint, state):
        before, state["joint"] = state.get("joint", joint), joint
        return 2 * joint - before


def test_a_server_that_extrapolates_equals_players_that_do():
    tables = {"game": GAME, "algorithm": {"step_size": 0.1, "local_steps": 3}, "stop": {"rounds": 12}}
    changes = {"algorithm.kind": "leading"}, {"algorithm.extrapolation": 1}
    for design in ({}, DESIGNS["overlap"], {"regions": [{"players": [0, 2]}]}):
        served, own = (mean_errors(mpfl_sim.simulate(mpfl_sim.load(tables | design, change))) for change in changes)
        assert served == approx(own)
    with pytest.raises(InputError, match="no server to call it"):
        mpfl_sim.load(tables, changes[0] | {"peers.protocol": "relay"})


def raises(player, joint):
    if (player.index, player.updates) == (1, 2):
        player.state["velocity"]  # here
    return player.action


def misshapen(player, joint):
    return joint if (player.index, player.updates) == (1, 2) else player.action  # here


def undefined(player, joint):
    x = np.sqrt(np.full(2, -1.0 if (player.index, player.updates) == (1, 2) else 1.0))  # here
    return x + 1


def overwrites(player, joint):
    if (player.index, player.updates) == (1, 2):
        joint[0] = 0  # here
    return player.action


def swaps(player, joint):
    if (player.index, player.updates) == (1, 2):
        player.gradient(joint, player.action)  # here
    return player.action


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        (raises, "KeyError"),
        (misshapen, r"shape \(6,\)"),
        (undefined, "NaN"),
        (overwrites, "`joint`"),
        (swaps, "shapes"),
    ],
)
def test_a_mistake_names_the_player_the_round_and_the_line(script, problem):
    lines, first = inspect.getsourcelines(script if script is not misshapen else Scripted.update)
    line = first + next(number for number, text in enumerate(lines) if "# here" in text or "self.script" in text)
    with pytest.raises(InputError, match=rf"test_methods.py, line {line}, in \w+: player 1, round 3: .*{problem}"):
        scripted(script)


def test_a_mistake_after_the_end_of_the_run_is_none():
    def script(player, joint):
        return [1 / (1 - player.updates) - 1]

    assert scripted(script, {"game": bowl(), "stop.epsilon": 1e-3}).rounds_to_epsilon == 1


def test_overflow_is_divergence_and_no_mistake():
    algorithm = {"kind": "my-sgd", "step_size": 1e9, "local_steps": 99}
    result = mpfl_sim.simulate({"game": GAME, "algorithm": algorithm})
    assert result.outcome == "diverged" and "τ" not in result.advice


def test_a_peer_that_takes_no_time_is_stopped():
    def script(player, joint):
        return player.action - (0.1 * player.gradient(player.action, joint) if player.index else 0)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="no time passes"):
        patch.setattr("mpfl_sim.learning.live._MOST_FREE_UPDATES", 100)
        scripted(script, DESIGNS["non-blocking"])


def test_nothing_of_pearl_sgds_is_applied_to_it():
    tables = {"game": bowl(), "algorithm": {"kind": "my-sgd", "noise_std": 1}, "stop": {"epsilon": 1e-4, "rounds": 400}}
    with pytest.raises(InputError, match="theorem does not cover"):
        mpfl_sim.load(tables)
    scenario = mpfl_sim.load(tables, {"algorithm.step_size": 0.5})
    with pytest.raises(InputError, match="method of your own"):
        mpfl_sim.forecast(scenario)
    result = mpfl_sim.simulate(scenario)
    assert (result.outcome, result.warnings, result.summary["forecast"]) == ("plateau", [], None)
    assert "noise" not in result.advice
    with pytest.raises(InputError, match=r"output\.spans"):
        figures.gantt(result)


def test_a_class_that_cannot_work_is_refused():
    with pytest.raises(InputError, match="built-in"):

        class Clash(MySgd):
            kind: Literal["pearl-sgd"] = "pearl-sgd"

    with pytest.raises(InputError, match="`pull`"):

        class Shadow(MySgd):
            def pull(self):
                return 1

    with pytest.raises(InputError, match="as a field"):

        class Built(MySgd):
            def __init__(self, beta=1):
                self.beta = beta

    class Nameless(MySgd):
        pass

    with pytest.raises(InputError, match="no kind of its own"):
        mpfl_sim.load({"algorithm": Nameless(step_size=0.1)})


class Solver(Method):
    """Its rounds do not depend on the step, and its time does."""

    kind: Literal["solver"] = "solver"
    tolerance: float = 1e-6

    def update(self, player, joint):
        x = player.action
        while self.tolerance < abs(gradient := player.gradient(x, joint)).max() < 1e9:
            x = x - player.step_size * gradient
        return x


def test_the_tuned_step_is_the_quickest_in_seconds():
    game = file_game([1, 1], [[1, 0.5], [-0.5, 1]], [0, 0], [1, 1])
    result = mpfl_sim.simulate({"game": game, "algorithm": Solver(step_size="tuned"), "stop": {"epsilon": 1e-4}})
    assert result.step_size == approx(1, rel=0.1)  # which solves a player's problem in one step


class Wasteful(MySgd):
    kind: Literal["wasteful"] = "wasteful"
    waste: int = 5

    def update(self, player, joint):
        for _ in range(self.waste):
            player.gradient(player.action, joint)
        return super().update(player, joint)


def test_its_fields_are_chosen_and_swept():
    tables = {"game": bowl(), "algorithm": {"kind": "wasteful", "step_size": 0.5}, "stop": {"epsilon": 1e-3}}
    values = {"algorithm.waste": [9, 0]}
    slow, quick = mpfl_sim.sweep(tables, grid=values, jobs=1).results["time_to_epsilon_s"]
    assert slow - quick == approx(5 * 9e-3)  # in five rounds
    assert mpfl_sim.tune(tables, choose=values).best["settings"]["algorithm.waste"] == 0


@pytest.mark.parametrize("sync", ["barrier", "async"])
def test_the_packet_check_counts_its_gradients(sync):
    players = {"step_time": "5 ms", "latency": "20 ms", "action_size": "300 kB", "uplink": "100 Mbit/s"}
    tables = {"game": GAME, "players": players | {"uplink_queue": 10}, "sync": {"kind": sync}, "stop": {"rounds": 3}}
    tables["algorithm"] = {"kind": "wasteful", "waste": 400, "step_size": 0.1}
    networks = {"transport": "tcp"}, {"transport": "packet"}, {"transport": "tcp", "packet_check": False}
    checked, packets, formula = (mpfl_sim.simulate(tables | {"network": network}) for network in networks)
    assert checked.time_s == approx(packets.time_s)
    assert checked.packet_check == {"rounds": 3, "ratio": approx(packets.time_s / formula.time_s)}


DICE = np.random.default_rng(0)
toss = DICE.normal


def shaken(x):
    return x + toss()


@pytest.mark.parametrize(
    ("move", "trials"),
    [
        (lambda player: player.action + DICE.normal(), 8),
        (lambda player: shaken(player.action), 8),
        (lambda player: player.action + np.random.randn(), 8),
        (lambda player: player.action + np.random.default_rng().normal(), 8),
        (lambda player: player.action + (player.updates > 40) * np.random.default_rng().normal(), 8),
        (lambda player: player.action + (player.rng.normal() if player.updates == 70 else 0), 8),
        (lambda player: player.action + (toss() if player.updates == 70 else 0), 8),
        (lambda player: player.action + (np.random.randn() if player.updates == 99 else 0), 8),
        (lambda player: player.action + (random.random() < 1e-9), 8),
        (lambda player: player.action + (player.state.setdefault("own", np.random.default_rng()).random() < 1e-9), 8),
        (lambda player: player.action + len(range(2)), 1),
        (lambda player: player.action + player.state.setdefault("operand", np.random.default_rng(0).normal()), 1),
    ],
)
def test_a_method_that_draws_its_own_noise_gets_trials(move, trials):
    class Shaky(Method):
        kind: Literal["shaky"] = "shaky"

        def update(self, player, joint):
            return move(player)

    tables = {"game": bowl(), "algorithm": Shaky(step_size=1), "stop": {"rounds": 100}}
    assert mpfl_sim.simulate(tables).summary["trials"] == trials


def test_a_late_draw_gives_what_a_declared_one_does():
    class Late(MySgd):
        kind: Literal["late"] = "late"

        def update(self, player, joint):
            for _ in range(player.rng.integers(1, 9) if player.updates == 5 else 0):
                player.gradient(player.action, joint)
            return super().update(player, joint)

    class Declared(Late):
        kind: Literal["declared"] = "declared"
        uses_rng = True

    tables = {"game": GAME, "players": PLAYERS, "stop": {"rounds": 9}}
    late, declared = (mpfl_sim.simulate(tables | {"algorithm": kind(step_size=0.1)}) for kind in (Late, Declared))
    assert late.own_timelines and late.trials.equals(declared.trials)


def test_a_second_call_leaves_the_players_state_alone():
    class Counting(Method):
        kind: Literal["counting"] = "counting"

        def update(self, player, joint):
            player.state.setdefault("seen", []).append(joint)
            return [len(player.state["seen"])]

    result = mpfl_sim.simulate({"game": bowl(), "algorithm": Counting(step_size=1), "stop": {"rounds": 20}})
    assert result.actions.tolist() == [[20]]


def test_plain_steps_are_not_inherited():
    class Changed(PearlSgd):
        pass

    assert PearlSgd.plain_steps and not (Changed.plain_steps or MySgd.plain_steps or MySgd.timing_is_blind)


def test_an_error_that_falls_like_a_power_has_not_settled():
    def script(player, joint):  # the mean of its noisy gradients, whose error falls as 1 / rounds
        return player.action - player.gradient(player.action, joint) / (player.updates + 2)

    changes = {"game": bowl(), "algorithm.noise_std": 1, "stop.epsilon": 1e-5, "stop.rounds": 1000, "trials": 8}
    assert [scripted(script, changes | {"seed": seed}).outcome for seed in (1, 5)] == ["budget"] * 2


def test_a_run_that_is_given_up_says_so():
    def script(player, joint):
        return [0.5 * (player.updates < 5000)]

    changes = {"game": bowl(), "stop.epsilon": 1e-3, "stop.rounds": None, "trials": 1}
    assert "after round 4,096, set stop.rounds" in scripted(script, changes).advice
    assert scripted(script, changes | {"stop.rounds": 6000}).rounds_to_epsilon == 5001


@pytest.mark.parametrize(("samples", "exact_cost", "warnings"), [("full", None, 1), ("full", 3, 0), (None, None, 0)])
def test_an_exact_gradient_with_no_cost_is_warned_of(samples, exact_cost, warnings):
    game = SimpleNamespace(dims=[1], x0=[1], gradient=lambda player, x, rng: x, exact_cost=exact_cost)
    result = scripted(lambda player, joint: player.gradient(player.action, joint, samples), {"game": {}}, game)
    assert (len(result.warnings), result.time_s) == (warnings, approx(0.005 * (exact_cost or 1)))


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("share: float =", "share =", r"line \d+: each field needs a type"),
        ("with LOCK:", "self.share = 2\n        if 1:", r"line 14, in update: player 0, round 1: .*player\.state"),
        ("def update", "def model_post_init(self, _): 1 / 0\n    def update", "line 13, .*ZeroDivisionError"),
    ],
)
def test_a_mistake_in_the_class_is_explained(plugin, tmp_path, old, new, problem):
    (tmp_path / "mine.py").write_text(PLUGIN.replace(old, new))
    reply = cli("run", *plugin)
    assert reply.status == 2 and re.search(problem, reply.err), reply.err


def test_the_server_moves_to_the_player_whose_gradients_take_longest():
    def script(player, joint):
        for _ in range(20 if player.index else 1):
            player.gradient(player.action, joint)
        return 0.7 * player.action

    # Nine sites in a line. At one gradient each, the middle would be best.
    links = [{"source": k, "target": k + 1, "latency": "10 ms", "bandwidth": "1 Gbit/s"} for k in range(8)]
    tables = {"game": file_game([1, 1], np.eye(2), [0, 0], [1, 1]), "network": {"links": links}, "server": {"site": 0}}
    tables |= {"algorithm": Scripted(script=script, step_size=1), "stop": {"epsilon": 0.1}}
    tables["players"] = {"site": [0, 8], "step_time": "10 ms"}
    assert mpfl_sim.tune(tables, sites=True).best["settings"]["server.site"] == "8"
