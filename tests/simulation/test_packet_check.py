"""The packet check of a `tcp` answer."""

import pytest
from pytest import approx

import mpfl_sim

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


def test_the_ratio_is_that_of_the_two_transports():
    result = run()
    short = {"stop__rounds": result.packet_check["rounds"], "stop__epsilon": None}
    ratio = run(**short, network__transport="packet").time_s / run(**short).time_s
    assert result.packet_check["ratio"] == approx(ratio) and ratio > 1.1


def test_a_packet_run_needs_no_check():
    result = run(network__transport="packet")
    assert (result.warnings, result.packet_check) == ([], None) and result.packets_dropped_to_epsilon


def test_an_answer_that_is_right_gets_no_warning():
    result = run(server__uplink_queue=1000)
    assert result.packet_check["ratio"] == approx(1, abs=0.1) and not result.warnings


@pytest.mark.parametrize("changes", [{"network__packet_check": False}, {"players__action_size": "10 GB"}], ids=str)
def test_there_is_no_check_if_it_is_off_or_would_take_too_long(changes):
    assert run(**changes).packet_check is None
