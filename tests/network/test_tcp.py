"""The TCP model's parts, by arithmetic."""

import pytest
from pytest import approx

import mpfl_sim

PACKET = 1448 + 54


def run(size, rate, step_time=0, rounds=1, **network):
    scenario = {
        "game": {"kind": "cournot", "players": 1},
        "players": {"latency": "50 ms", "uplink": rate, "action_size": size, "step_time": step_time},
        "network": {"transport": "tcp", "packet_check": False, **network},
        "stop": {"rounds": rounds},
    }
    return mpfl_sim.simulate(scenario)


def test_headers_slow_a_transfer_and_are_counted_apart():
    result = run(f"{5 * 1448} B", "1 MB/s")
    assert result.history["time_s"][0] == approx(0.05 + 5 * PACKET / 1e6)
    assert result.bytes_up == 2 * 5 * 1448


def test_slow_start_is_paid_once():
    # 70 segments go as 10, 20 and 40, with two round trips between. The next 70 fit the window.
    first, second = run(f"{70 * 1448} B", "unlimited").history["time_s"]
    assert (first, second - first) == approx((0.05 + 2 * 0.1, 0.1))


def test_a_window_bounds_the_rate_to_one_window_a_round_trip():
    assert run("100 MB", "10 Gbit/s", window="64 kB").history["time_s"][0] == approx(100e6 / 64e3 * 0.1, rel=0.01)


@pytest.mark.parametrize(("loss", "window"), [(1e-2, 12), (1e-3, 38), (1e-4, 187), (1e-5, 1054)])
def test_loss_gives_the_mean_window_of_cubic(loss, window):
    # RFC 9438 §5.1: 1.054 (0.1 s / p)^¾ segments, or Reno's 1.2 / √p where that is more.
    assert run("10 GB", "10 Gbit/s", loss=loss).history["time_s"][0] == approx(1e10 / (1448 * window) * 0.1, rel=0.025)


def test_slow_start_counts_as_transfer():
    # Of 0.25 s and then 0.1 s, three one-way latencies are 0.15 s.
    assert run(f"{70 * 1448} B", "unlimited").time_split["latency"] == approx(0.15 / 0.35)


@pytest.mark.parametrize(("compute", "stalls"), [(0.1, 0), (0.4, 1), (0.7, 2), (10, 2)])
def test_an_idle_window_halves_for_each_timeout(compute, stalls):
    # The timeout is 0.1 + 0.2 s. 70 segments leave a window of 80, and the sender is idle for 0.1 s + compute.
    # From 40 the next 70 wait one round trip, and from 20 or from the floor of 10 they wait two.
    first, second = run(f"{70 * 1448} B", "unlimited", f"{compute} s").history["time_s"]
    assert second - first == approx(compute + 0.1 + 0.1 * stalls)


def test_a_halved_window_stays_short_of_the_message_for_good():
    # Halved once a round, the window goes 40, 55, 62, 66, 68, 69 and then stays: (69 + 70) // 2. So one stall remains.
    times = run(f"{70 * 1448} B", "unlimited", "0.4 s", rounds=80).history["time_s"]
    assert times.diff()[1:].tolist() == approx([0.4 + 0.1 + 0.1] * 80)


def test_without_restart_a_window_outlasts_any_pause():
    first, second = run(f"{70 * 1448} B", "unlimited", "10 s", restart_after_idle=False).history["time_s"]
    assert second - first == approx(10.1)


def test_the_stock_window_is_two_thirds_of_the_send_buffer():
    stock, lifted = (run("1 GB", "100 Gbit/s", **keys).history["time_s"][0] for keys in ({}, {"window": "unlimited"}))
    assert stock == approx(1e9 / (2 / 3 * 4 * 2**20) * 0.1, rel=0.03)
    assert lifted < 2  # 17 doublings


def test_a_lone_segment_is_charged_its_expected_timeouts():
    # The k-th loss in a row has chance p^k, and costs 2^(k - 1) timeouts of 0.3 s.
    waits = sum(0.05**k * 2 ** (k - 1) * 0.3 for k in range(1, 30))
    assert run("1 kB", "unlimited", loss=0.05).history["time_s"][0] == approx(0.05 + waits)
