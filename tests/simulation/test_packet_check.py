"""The default transport gives the answer of `packet`, at a bounded cost. Whole `packet` runs are the truth here."""

import pickle
import subprocess
import sys
from typing import Literal

import pytest
from kit import ROOT, fault
from pytest import approx

import mpfl_sim
from mpfl_sim.learning.algorithm import Algorithm
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation import packet_check
from mpfl_sim.simulation.probe import Probe

pytestmark = pytest.mark.default_transport

# The four uploads meet in a queue that holds a tenth of them.
CROWDED = {
    "game": {"kind": "cournot", "players": 4},
    "algorithm": {"step_size": 0.1},
    "server": {"downlink": "100 Mbit/s", "downlink_queue": 30, "sends": "needed"},
    "players": {"latency": "10 ms", "uplink": "1 Gbit/s", "action_size": "100 kB", "step_time": "10 ms"},
    "stop": {"rounds": 12},
}
JITTER = {"distribution": "uniform", "low": "5 ms", "high": "15 ms", "per": "use"}
RING = {"server": None, "peers": {"graph": "ring", "protocol": "relay"}, "players__downlink": "20 Mbit/s"}
TO_EPSILON = {"stop__rounds": None, "stop__epsilon": 1e-3}


def scenario(**changes):
    return mpfl_sim.load(CROWDED, {key.replace("__", "."): value for key, value in changes.items()})


def run(**changes):
    return mpfl_sim.simulate(scenario(**changes))


def by_packets(**changes):
    return run(**changes, network__transport="packet")


@pytest.fixture(autouse=True)
def nothing_learnt():
    packet_check._checks.clear()


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(packet_check, "BUDGET_S", 0.12)
    yield
    packet_check._checks.clear()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"sync": {"kind": "quorum", "count": 3}},
        {"sync": {"kind": "async"}},
        {"sync": {"kind": "deadline", "deadline": "80 ms"}},
        {"sync__overlap": True},
        {"regions": [{"players": "0..1", "rounds": 2}]},
        RING,
        {"events": [{"kind": "offline", "player": 1, "at": "0.2 s", "until": "0.9 s"}]},
        {"sync": {"kind": "quorum", "count": 2}, "events": [{"kind": "offline", "player": 1, "at": "0.5 s"}]},
        {"events": [{"kind": "access-change", "player": 0, "at": "0.3 s", "uplink": "5 Mbit/s"}]},
    ],
)
def test_a_short_run_is_that_of_packets(changes):
    ours, truth = run(**changes), by_packets(**changes)
    assert ours.history["time_s"].tolist() == approx(truth.history["time_s"].tolist(), rel=1e-9)
    assert (ours.final_error, ours.bytes_overhead) == approx((truth.final_error, truth.bytes_overhead))
    assert ours.time_split == approx(truth.time_split) and ours.warnings == truth.warnings


def test_the_summary_squares_with_the_other_transports():
    result, formula = run(), run(network__packet_check=False)
    ideal = run(network__transport="ideal", server__downlink_queue=None)
    assert result.packet_check == {"rounds": 12, "ratio": approx(result.time_s / formula.time_s)}
    assert result.packet_check["ratio"] > 1.1 and not result.warnings
    assert result.tcp_slowdown == approx(result.time_s / ideal.time_s) == by_packets().tcp_slowdown
    assert f"with 12 rounds played by packets. TCP makes these rounds {result.tcp_slowdown:.3g} times" in str(result)
    assert ideal.tcp_slowdown is None and "Transport: ideal." in str(ideal)
    # Round 0 has one latency of 10 ms, and each of the others has two.
    for own in (result, formula, ideal):
        assert own.time_split["latency"] * own.time_s == approx(25 * 0.01)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"sync": {"kind": "quorum", "count": 3}},
        {"players__step_time": JITTER, "trials": 2},
        {"network__loss": 0.01},
        {"algorithm__local_steps": {"kind": "sqrt"}},
        {"events": [{"kind": "access-change", "player": "server", "at": "20 s", "downlink": "20 Mbit/s"}]},
    ],
)
def test_a_run_beyond_the_budget_keeps_the_pace_of_packets(changes, small_budget):
    ours = run(**changes, stop__rounds=600)
    assert ours.packet_check["rounds"] < 400
    assert ours.time_s == approx(by_packets(**{"trials": 2} | changes, stop__rounds=600).time_s, rel=0.12)


def test_a_method_that_takes_more_gradients_idles_as_it_would_under_packets(monkeypatch):
    monkeypatch.setattr(Algorithm, "kinds", dict(Algorithm.kinds))

    class Thorough(mpfl_sim.Method):
        kind: Literal["thorough"] = "thorough"

        def update(self, player, joint):
            gradients = [player.gradient(player.action, joint) for _ in range(50)]
            return player.action - player.step_size * gradients[-1]

    ours, ideal = run(algorithm__kind="thorough"), run(algorithm__kind="thorough", network__transport="ideal")
    assert ours.time_s == approx(by_packets(algorithm__kind="thorough").time_s, rel=1e-9)
    assert ours.tcp_slowdown == approx(ours.time_s / ideal.time_s, rel=0.01)


def test_loss_does_not_make_the_timing_random():
    assert not run(network__loss=0.01).own_timelines


def test_no_result_depends_on_what_was_run_before(small_budget):
    long = {"stop__rounds": None, "stop__time": "60 s"}
    fresh = run(**long).summary
    packet_check._checks.clear()
    run(stop__rounds=None, stop__time="1 s", algorithm__step_size=0.01)
    assert run(**long).summary == fresh and len(packet_check._checks) == 1


def test_a_change_to_the_network_is_not_served_from_the_cache():
    assert run().time_s != run(server__downlink_queue=1000).time_s == by_packets(server__downlink_queue=1000).time_s


def test_a_model_carries_its_correction_to_another_process(monkeypatch, small_budget):
    model = Model.of(scenario(players__step_time=JITTER))
    learnt, sent = packet_check.check_of(model.deployment).learn_all(), pickle.dumps(packet_check.taught(model))
    packet_check._checks.clear()
    monkeypatch.delattr(Probe, "play")
    assert packet_check.check_of(pickle.loads(sent).deployment).correction(0.0) == learnt[0]


def test_an_interrupted_probe_starts_again(monkeypatch):
    def interrupt(self):
        self.opening.clock.step()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Probe, "_advance", interrupt)
        packet_check.check_of(Model.of(scenario()).deployment).opening()
    assert run().time_s == approx(by_packets().time_s, rel=1e-9)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"network__packet_check": False}, "is false"),
        ({"players__action_size": "100 GB"}, "more than its budget"),
        ({"players__action_size": "100 B"}, "no queue can build"),
    ],
)
def test_no_check_comes_with_its_reason(changes, reason):
    result = run(**changes)
    assert result.packet_check is None and "Transport: tcp, by its formula" in str(result)
    assert [reason in text for text in result.assumptions if "no packet check" in text] == [True]
    assert ("packet-budget" in result.warning_codes) == (reason == "more than its budget")


def test_small_messages_are_checked_where_a_queue_is_smaller():
    assert run(players__action_size="100 B", server__downlink_queue=2).packet_check


def test_the_quick_scenarios_load_no_packets():
    program = (
        "import sys, mpfl_sim\n"
        "for name in 'lan', 'robots', 'paper': mpfl_sim.simulate(mpfl_sim.load(name, {'stop.rounds': 3}))\n"
        "sys.exit('mpfl_sim.network.packet' in sys.modules)"
    )
    assert not subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode


def test_every_time_of_a_tuning_is_that_of_packets():
    noisy = TO_EPSILON | {"algorithm__noise_std": 0.3}
    for row in mpfl_sim.tune(scenario(**noisy)).candidates.dropna(subset="time_to_epsilon_s").iloc[::6].itertuples():
        truth = by_packets(algorithm__local_steps=row.local_steps, stop__rounds=max(round(row.rounds_to_epsilon), 1))
        assert row.time_to_epsilon_s == approx(truth.time_s, rel=0.12)


def test_compare_and_sweep_give_the_times_of_packets():
    variants = {"deep": {"server.downlink_queue": 1000}, "shallow": {}}
    truths = [by_packets(**TO_EPSILON, server__downlink_queue=queue).time_to_epsilon_s for queue in (1000, 30)]
    ranking = mpfl_sim.compare(scenario(**TO_EPSILON, variants=variants)).ranking
    sweep = mpfl_sim.sweep(scenario(**TO_EPSILON), grid={"server.downlink_queue": [1000, 30]})
    assert ranking["time_to_epsilon_s"].tolist() == approx(truths) == sweep.results["time_to_epsilon_s"].tolist()


def test_far_machines_take_the_time_of_their_windows():
    # 25 transfers of 20 MB, at a send buffer of 2.8 MB for each round trip of 103 ms, are 18 s before slow start.
    result = fault("far")
    assert result.time_to_epsilon_s == approx(25, rel=0.1) and not result.warnings and result.tcp_slowdown > 3


def test_slight_loss_costs_a_large_model_minutes(small_budget):
    assert fault("slight-loss").time_s == approx(180, rel=0.2)


@pytest.mark.parametrize("kind", ["pearl-sgd", "fedavg"])
def test_compressed_rounds_do_not_repeat_the_whole_first_messages(monkeypatch, kind):
    def advance_to_round_1(probe, advance=Probe._advance):
        advance(probe)
        probe.over |= len(probe.opening.marks) > 1

    monkeypatch.setattr(Probe, "_advance", advance_to_round_1)  # as the budget would, on a model of gigabytes
    players = {"latency": "1 ms", "uplink": "8 Mbit/s", "downlink": "8 Mbit/s", "action_size": "1 MB"}
    result = run(players=players, server={"sends": "needed"}, algorithm__kind=kind, compression__kind="float16")
    times = result.history["time_s"]
    # Half a megabyte goes each way at 1 MB/s, with 52 B of headers or more for each 1448.
    assert result.packet_check["rounds"] == 1
    assert times.iloc[-1] - times.iloc[-2] == approx(1500 / 1448, rel=0.05)
