"""`compare`: ranks, exact ratios, paired intervals, and contests that are not fair."""

import pandas as pd
import pytest
import tomli_w
from kit import bowl, cli, warning
from pytest import approx

import mpfl_sim
from mpfl_sim import Comparison, InputError, compare

NOISY = {
    "game": {"kind": "robots"},
    "algorithm": {"noise_std": 10, "step_size": 0.006},
    "players": {"latency": "5 ms"},
    "stop": {"epsilon": 1.5e-3},
}


def entry(name, step, latency="0 ms"):
    """At γ = 0.5 the error is 0.25^R, and under ε at R = 5. At γ = 0.9 it is 0.01^R, and under ε at R = 2."""
    tables = {
        "algorithm": {"step_size": step},
        "players": {"latency": latency},
        "stop": {"epsilon": 1e-3, "rounds": 99},
    }
    return {"name": name, "game": bowl(), **tables}


def rows(comparison):
    return {row["name"]: row for row in comparison.summary["ranking"]}


def test_deterministic_ratios_are_exact_and_misses_rank_last():
    result = compare(entry("far", 0.5, "10 ms"), entry("wild", 3), entry("slow", 0.001), entry("near", 0.9))
    assert list(result.ranking["name"]) == ["near", "far", "slow", "wild"]
    near = rows(result)["near"]
    # 10 ms + 5 × 21 ms against 2 × 1 ms
    assert [near["speedup"], near["speedup_ci_low"], near["speedup_ci_high"]] == approx([57.5] * 3)
    assert [row["speedup"] for row in result.summary["ranking"][1:]] == [1, None, None]
    assert '57.5× as fast as "far"' in result.describe()[0]


def test_a_baseline_that_misses_gives_no_speedups():
    result = compare([entry("quick", 0.9), entry("wild", 3)], baseline="wild")
    assert result.ranking["speedup"].isna().all()
    assert "did not reach it" in result.describe()[0]


def test_tuning_the_steps_levels_the_contest():
    result = compare(entry("slow", 0.001), entry("wild", 3), tune_step=True)
    assert list(result.ranking["rounds_to_epsilon"]) == [1, 1]
    assert "take the same time" in result.describe()[1]


def test_an_empty_variant_names_the_base():
    result = compare(entry("file", 0.5) | {"variants": {"bold": {"algorithm.step_size": 0.9}, "plain": {}}})
    assert (result.name, result.baseline, list(result.ranking["name"])) == ("file", "plain", ["bold", "plain"])


def test_pairing_cancels_the_noise_that_two_share():
    variants = {"far": {"players.latency": "50 ms", "seed": 7}}
    result = compare(NOISY | {"variants": variants})
    far = rows(result)["far"]
    rounds = far["rounds_to_epsilon"]
    assert far["speedup"] == approx((5 + 11 * rounds) / (50 + 101 * rounds))
    assert far["speedup_ci_high"] / far["speedup_ci_low"] < 1.002
    assert far["time_to_epsilon_ci_high_s"] / far["time_to_epsilon_ci_low_s"] > 1.02
    assert "seed = 0" in warning(result, "levelled")


def test_it_says_when_two_cannot_be_told_apart():
    # Half the step, twice as often and twice as fast, follows much the same path with other noise.
    twin = {"algorithm.local_steps": 2, "algorithm.step_size": 0.003, "players.step_time": "0.5 ms"}
    result = compare(NOISY | {"variants": {"twin": twin | {"algorithm.noise_std": 10 * 2**0.5}}})
    assert "cannot be told apart" in result.describe()[1]


def test_the_interval_covers_the_true_ratio():
    # The forecast is exact for additive noise. Two values of τ draw different noise, so pairing cannot help.
    changes = {"algorithm.local_steps": 2}
    rounds = [mpfl_sim.forecast(mpfl_sim.load(NOISY, own)).rounds_to(1.5e-3) for own in ({}, changes)]
    truth = (5 + 11 * rounds[0]) / (5 + 12 * rounds[1])
    scenario = NOISY | {"variants": {"two": changes}}
    found = [rows(compare(scenario, overrides={"seed": seed}))["two"] for seed in range(30)]
    assert sum(row["speedup_ci_low"] <= truth <= row["speedup_ci_high"] for row in found) >= 26
    assert sum(row["speedup_ci_low"] > 1 for row in found) >= 26  # and is narrow enough to be of use


def test_random_timing_gives_an_interval_and_one_trial_none():
    jitter = {"players.latency": {"distribution": "uniform", "low": "1 ms", "high": "19 ms", "per": "use"}}
    scenario = entry("steady", 0.1, "10 ms") | {"variants": {"jitter": jitter}}
    row = rows(compare(scenario))["jitter"]
    assert 0.9 < row["speedup_ci_low"] < row["speedup"] < row["speedup_ci_high"] < 1.1
    assert rows(compare(scenario, overrides={"trials": 1}))["jitter"]["speedup_ci_low"] is None


def test_fedavg_is_no_quicker_way_to_the_equilibrium():
    game = {"players": 3, "dim": 2, "samples": 5, "coupling": 2}
    result = compare({"game": game, "stop": {"epsilon": 1e-3}, "variants": {"avg": {"algorithm.kind": "fedavg"}}})
    base, averaged = result.summary["ranking"]
    assert averaged["time_to_epsilon_s"] < base["time_to_epsilon_s"]
    assert (averaged["name"], averaged["speedup"], averaged["target"]) == ("avg", None, "shared model")
    assert result.warning_codes[0] == "other-target"


def test_another_game_is_warned_of():
    assert compare(entry("a", 0.5), entry("b", 0.5) | {"game": bowl(2)}).warning_codes[0] == "other-game"


@pytest.mark.parametrize(
    ("scenarios", "options", "message"),
    [
        ([], {}, "nothing to compare"),
        ([entry("a", 1)], {}, "nothing to compare"),
        ([entry("a", 1), entry("a", 0.5)], {}, "a name of its own"),
        ([entry("a", 1), entry("b", 1)], {"baseline": "c"}, 'no entry "c"'),
        ([entry("a", 1), entry("b", 1) | {"stop": {}}], {}, "stop.epsilon"),
        ([entry("a", 1), entry("b", 1) | {"stop": {"epsilon": 0.1}}], {}, "do not compare"),
        ([entry("a", 1) | {"variants": {"odd": {"sync.kind": "quorum"}}}], {}, 'variant "odd": sync.count'),
    ],
)
def test_refusals(scenarios, options, message):
    with pytest.raises(InputError, match=message):
        compare(*scenarios, **options)


def test_the_command_saves_what_it_prints(tmp_path):
    path, out = tmp_path / "robots.toml", tmp_path / "out"
    path.write_text(tomli_w.dumps(NOISY | {"variants": {"=1+1": {"algorithm.local_steps": 4, "stop.epsilon": 0.5}}}))
    arguments = ["compare", path, "--set", "stop.epsilon=2e-3"]
    summary = cli(*arguments, "--out", out, "--json").json()
    stored = Comparison.load(out)
    assert stored.summary == summary
    assert list(stored.ranking["name"]) == ["=1+1", "base"]
    assert pd.read_csv(out / "ranking.csv")["name"][0] == "'=1+1"
    assert list(stored.curves.groupby("name")["error"].first()) == approx([1, 1])
    assert cli(*arguments).out.startswith('"=1+1" is first to ε = 2e-3')
    assert cli(*arguments, "--out", out).status == 2


def test_having_no_interval_does_not_make_a_tie():
    jitter = {"distribution": "uniform", "low": "1 ms", "high": "1.1 ms", "per": "use"}
    result = compare(
        entry("far", 0.5, "70 ms"), entry("near", 0.5), overrides={"trials": 1, "players.step_time": jitter}
    )
    assert result.describe()[0].startswith('"near" is first')
    assert not result.ranking["tied_with_next"].any() and result.ranking["speedup_ci_low"].isna()[0]
    assert result.warning_codes[0] == "one-trial"


def test_the_ranking_says_what_each_entry_costs(tmp_path):
    # 5 rounds: 6 actions of 1 GB go up and a lone player gets none back, and 5 steps take 1 s each at 3,600 W.
    tables = {"game": {"players": 1, "dim": 1, "samples": 1}, "stop": {"epsilon": 1e-3}}
    tables |= {"players": {"action_size": "1 GB", "step_time": "1 s"}, "cost": {"per_gb": 2, "busy_watts": 3600}}
    step = 0.5 / mpfl_sim.simulate(tables).game["mu"]
    tables |= {
        "algorithm": {"step_size": step},
        "variants": {"costly": {"cost.per_gb": 7, "players.step_time": "0.5 s"}},
    }
    (tmp_path / "a.toml").write_text(tomli_w.dumps(tables))
    reply = cli("compare", tmp_path / "a.toml", "--out", tmp_path / "out")
    stored, costs = Comparison.load(tmp_path / "out"), ["money_to_epsilon", "energy_to_epsilon_j"]
    assert stored.ranking[costs].to_numpy().ravel().tolist() == approx([42, 9000, 12, 18000])
    assert [rows(stored)["costly"][key] for key in costs] == approx([42, 9000])
    assert "6 GB 42 2.5 Wh" in " ".join(reply.out.split())
    assert ">2.5 Wh<" in stored._repr_html_()
