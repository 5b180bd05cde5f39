"""`solve` against closed forms."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import bowl, cli
from pytest import approx

from mpfl_sim import InputError, load, simulate, solve
from mpfl_sim.evaluation.threshold import Span, Threshold

# A step of 0.1 multiplies the error by 0.81, and 0.81^44 is the first power under 1e-4. With the first upload, that
# is 45 uploads of 1 Mbit, 89 latencies and 44 steps. A lone player's downloads are empty.
BOWL = {
    "game": bowl(),
    "algorithm": {"step_size": 0.1},
    "players": {"latency": "10 ms", "uplink": "10 Mbit/s", "action_size": "125 kB", "step_time": "5 ms"},
    "stop": {"epsilon": 1e-4},
    "variants": {"patient": {"algorithm.local_steps": 4, "players.step_time": "50 ms"}, "same": {"seed": 0}},
}
RATES = ["100 kbit/s", "1 Gbit/s"]
JITTER = {"players.latency": {"distribution": "exponential", "mean": "50 ms", "per": "use"}}


@pytest.mark.parametrize(
    ("key", "between", "expected", "meets"),
    [
        ("players.uplink", RATES, 45e6 / (20 - 0.89 - 0.22), "above"),
        ("players.latency", [0, "2 s"], (20 - 4.5 - 0.22) / 89, "below"),
        ("players.step_time[0]", ["1 us", "10 s"], (20 - 4.5 - 0.89) / 44, "below"),
        ("players.action_size", ["1 GB", "1 kB"], (20 - 0.89 - 0.22) / 45 * 1.25e6, "below"),
        ("scale.latency", [1, 100], (20 - 4.5 - 0.22) / 0.89, "below"),
    ],
)
def test_the_value_just_meets_the_time(key, between, expected, meets):
    result = solve(BOWL, key, between, time="20 s")
    assert (result.outcome, result.meets, result.warnings) == ("found", meets, [])
    assert result.value == approx(expected, rel=0.004) and result.runs <= 10
    assert simulate(result.scenario.document()).time_to_epsilon_s == approx(result.time_to_epsilon_s)
    assert 19.9 < result.time_to_epsilon_s <= 20


def test_a_range_that_holds_no_answer():
    never, always = (solve(BOWL, "players.uplink", RATES, time=time) for time in ("1 s", "1 h"))
    assert (never.outcome, never.value, always.outcome, always.value) == ("never", None, "always", None)
    assert never.nearest["time_to_epsilon_s"] == approx(0.045 + 1.11)
    assert always.nearest["time_to_epsilon_s"] == approx(450 + 1.11)


def test_a_break_even():
    # Four steps a round need 11 rounds: 1.2 + 23 L + 2.2 s, against 4.5 + 89 L + 0.22 s. With an uplink of r Mbit/s
    # and L = 10 ms, that is 12 / r + 2.43 against 45 / r + 1.11.
    result = solve(BOWL, "players.uplink", RATES, break_even=["base", "patient"])
    assert (result.outcome, result.winner_below, result.winner_above) == ("found", "patient", "base")
    assert result.value == approx(33e6 / 1.32, rel=0.004) and result.runs <= 16
    none = solve(BOWL, "players.latency", ["1 ms", "1 s"], break_even=["base", "patient"])
    assert (none.outcome, none.value, none.winner_below, none.winner_above) == ("none", None, "patient", "patient")
    assert solve(BOWL, "players.uplink", RATES, break_even=["base", "same"]).winner_below is None


def test_a_key_that_only_one_variant_has_leaves_the_other_as_it_is():
    scenario = {"game": {"kind": "cournot", "players": 3}, "algorithm": {"step_size": 0.05}, "stop": {"epsilon": 1e-2}}
    scenario["variants"] = {"timed": {"sync.kind": "deadline", "sync.deadline": "1 s"}}
    points = solve(scenario, "sync.deadline", ["1 s", "2 s"], break_even=["base", "timed"]).points
    assert points["time_to_epsilon_s"].to_numpy() == approx(simulate(scenario).time_to_epsilon_s)


def test_a_whole_number_and_a_curve_that_turns():
    def time(steps):
        rounds = math.ceil(44 / steps)
        return 0.11 + rounds * (0.12 + 0.005 * steps)

    result = solve(BOWL, "algorithm.local_steps", [1, 4000], time="1 s")
    assert result.value == min(steps for steps in range(1, 100) if time(steps) <= 1)
    assert not result.monotone and result.warning_codes.count("not-monotone") == 2  # of the time, and of the answer


def test_common_random_numbers_make_a_random_time_smooth():
    result = solve(BOWL, "players.uplink", RATES, time="20 s", overrides=JITTER)
    again = simulate(load(BOWL, JITTER | {"players.uplink": result.setting}))
    assert again.time_to_epsilon_s == result.time_to_epsilon_s == approx(20, rel=0.004)
    assert result.monotone and result.value_ci[0] < result.value < result.value_ci[1]


def test_an_answer_within_the_noise_says_so():
    # At these rates the uploads take under 0.5 s of about 5.
    target = simulate(load(BOWL, JITTER | {"players.uplink": "300 Mbit/s"})).time_to_epsilon_s
    result = solve(BOWL, "players.uplink", ["100 Mbit/s", "1 Gbit/s"], time=f"{target} s", overrides=JITTER)
    assert "within-noise" in result.warning_codes


def test_a_budget_that_ends_a_run_early_is_not_taken_for_an_answer():
    result = solve(BOWL, "players.uplink", RATES, time="1 h", overrides={"stop.rounds": 10})
    assert result.outcome == "budget" and "cut-short" in result.warning_codes


def test_tuning_gives_each_value_its_own_step():
    # A step near 1 needs one round: two uploads, three latencies and a step.
    result = solve(BOWL, "players.uplink", RATES, time="2 s", tune=True)
    assert result.value == approx(2e6 / (2 - 0.035), rel=0.01) and result.step_size > 0.9


@given(st.floats(0.01, 0.99), st.floats(0.2, 4), st.floats(0, 0.9))
def test_the_search_closes_on_any_rising_curve(place, power, floor):
    root = 1000**place
    search = Threshold(lambda x: max((x / root) ** power, floor) - 1, Span(1, 1000), ties=False)
    low, high = search.find()
    assert low <= root * (1 + 1e-8) and root <= high <= 1.01 * low and len(search.gaps) <= 14


@given(st.floats(0.01, 0.99), st.floats(1.1, 20))
def test_two_straight_lines_cross_within_two_values_of_the_scan(place, steeper):
    root = 1e6**place
    search = Threshold(lambda x: (steeper * x + root) / (x + steeper * root) - 1, Span(1, 1e6), ties=True)
    assert search.find() == approx((root, root), rel=0.004) and len(search.gaps) <= 7


@pytest.mark.parametrize(
    ("key", "between", "options", "message"),
    [
        ("players.uplink", RATES, {}, "either a time"),
        ("players.uplink", RATES, {"time": "10"}, "has no unit"),
        ("players.uplnk", RATES, {"time": "1 s"}, 'Did you mean "uplink"'),
        ("players.uplink", ["1 ms", "2 ms"], {"time": "1 s"}, "not a clear unit for a rate"),
        ("players.uplink", ["1 Mbit/s", "unlimited"], {"time": "1 s"}, "finite"),
        ("players.uplink", ["1 Mbit/s"], {"time": "1 s"}, "two ends"),
        ("sync.kind", ["barrier", "async"], {"time": "1 s"}, "use sweep"),
        ("seed", [1, 5], {"time": "1 s"}, "the same in every run"),
        ("algorithm.local_steps", [1, 5], {"time": "1 s", "tune": True}, "tuning chooses"),
        ("players.uplink", RATES, {"break_even": ["base", "patent"]}, 'Did you mean "patient"'),
        ("players.uplink", RATES, {"time": "1 s", "overrides": {"stop.epsilon": None}}, "stop.epsilon"),
    ],
)
def test_bad_questions_are_refused(key, between, options, message):
    with pytest.raises(InputError, match=message):
        solve(BOWL, key, between, **options)


def test_a_method_and_a_game_of_a_plugin(plugin):
    # Five rounds of one step, and eleven latencies.
    ask = "--for", "players.step_time", "--between", "1 ms,9 s", "--time", "6.1 s", "--set", "players.latency=0.1 s"
    assert cli("solve", *plugin, *ask, "--json").json()["value"] == approx(1, rel=0.004)


def test_the_command_stores_its_answer_and_has_a_report(tmp_path):
    ask = "solve", "companies", "--for", "players.uplink", "--between", "1 Mbit/s,1 Gbit/s", "--time", "5 min"
    ask += "--set", "network.transport=ideal"
    found = cli(*ask, "--json", "--out", tmp_path).json()
    assert cli(*ask).out.splitlines()[0].endswith(f"must be at least {found['setting']}.")
    assert cli("run", tmp_path, "--json").json()["time_to_epsilon_s"] == approx(found["time_to_epsilon_s"])
    assert cli("report", tmp_path).status == 0
    assert "Not drawn" not in (tmp_path / "report.html").read_text(encoding="utf-8")
