"""The packet check of a `tcp` answer."""

import pytest
from pytest import approx

import mpfl_sim
from mpfl_sim.simulation import packet_check

# Each reply starts with ten packets at once, and the server's queue holds twelve.
CROWDED = {
    "game": {"kind": "cournot", "players": 4},
    "algorithm": {"step_size": 0.1},
    "server": {"uplink": "100 Mbit/s", "uplink_queue": 12},
    "players": {"latency": "10 ms", "action_size": "10 kB"},
    "network": {"transport": "tcp"},
    "stop": {"epsilon": 1e-3},
}


def run(**changes):
    return mpfl_sim.simulate(mpfl_sim.load(CROWDED, {key.replace("__", "."): value for key, value in changes.items()}))


def test_the_ratio_is_that_of_the_two_transports_and_comes_with_a_warning():
    result = run()
    short = {"stop__rounds": result.packet_check["rounds"], "stop__epsilon": None}
    ratio = run(**short, network__transport="packet").time_s / run(**short).time_s
    assert result.packet_check["ratio"] == approx(ratio) and ratio > 1.1
    (warning,) = result.warnings
    assert f"{ratio:.2f} times" in warning and 'network.transport = "packet"' in warning


def test_following_the_warning_ends_it():
    result = run(network__transport="packet")
    assert (result.warnings, result.packet_check) == ([], None) and result.packets_dropped_to_epsilon


def test_an_answer_that_is_right_gets_no_warning():
    result = run(server__uplink_queue=1000)
    assert result.packet_check["ratio"] == approx(1, abs=0.1) and not result.warnings


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"network__packet_check": False}, "is false"), ({"players__action_size": "10 GB"}, "too long")],
)
def test_no_check_comes_with_its_reason(changes, reason):
    result = run(**changes)
    assert result.packet_check is None
    assert [reason in text for text in result.assumptions if "no packet check" in text] == [True]


@pytest.fixture
def checked(monkeypatch):
    """The queue of each scenario that gets a check."""
    queues, ratio = [], packet_check._ratio

    def spy(model, rounds):
        queues.append(model.scenario.server.uplink_queue)
        return ratio(model, rounds)

    monkeypatch.setattr(packet_check, "_ratio", spy)
    return queues


def test_compare_checks_its_winner_and_its_baseline(checked):
    variants = {
        "far": {"players.latency": "50 ms", "server.uplink_queue": 13},
        "near": {"players.latency": "1 ms", "server.uplink_queue": 14},
    }
    result = mpfl_sim.compare(CROWDED | {"variants": variants})
    assert sorted(checked) == [12, 14]
    assert all(side["ratio"] > 1.1 for side in result.packet_check.values())
    assert len(result.warnings) == 2


def test_tune_checks_its_winner_and_its_baseline(checked):
    result = mpfl_sim.tune(CROWDED)
    assert 1 <= len(checked) <= 2
    assert any(text.startswith("The baseline: Packet by packet") for text in result.warnings)


def test_a_sweep_checks_its_best_point_and_its_first():
    result = mpfl_sim.sweep(CROWDED, grid={"players.latency": ["10 ms", "50 ms", "1 ms"]}, jobs=1)
    assert list(result.results["packet_check.ratio"] > 1.1) == [True, False, True]
    assert len(result.warnings) == 2
