"""Every study on a fixed number of rounds, and by any percentile."""

import json
import math
import re

import numpy as np
import pytest
import tomli_w
from kit import bowl, cli, warning
from pytest import approx

import mpfl_sim
from mpfl_sim import InputError, figures

# Round 0 takes one latency. Each of the 10 after it takes two, and a step: 0.1 + 10 × 1.2 s.
JOB = {
    "game": bowl(),
    "network": {"transport": "ideal"},
    "algorithm": {"step_size": 0.5},
    "players": {"latency": "100 ms", "step_time": "1 s"},
    "stop": {"rounds": 10},
    "variants": {"far": {}, "near": {"players.latency": "10 ms"}},
}
FAR, NEAR = 12.1, 0.01 + 10 * 1.02
# One step, of 1 s four times in five and else of 9 s, against a steady 2 s.
GAMBLE = JOB | {
    "trials": 30,
    "players": {"step_time": "2 s"},
    "stop": {"rounds": 1},
    "variants": {
        "steady": {},
        "erratic": {"players.step_time": {"distribution": "empirical", "values": ["1 s"] * 4 + ["9 s"]}},
    },
}
TO_EPSILON = {"stop.rounds": None, "stop.epsilon": 0.3}  # which one step reaches, as it leaves an error of 0.25


def test_compare_ranks_by_the_time_to_finish():
    result = mpfl_sim.compare(JOB, jobs=1)
    near, far = result.summary["ranking"]
    assert (near["name"], near["speedup"], far["time_to_finish_s"]) == ("near", approx(FAR / NEAR), approx(FAR))
    same = "time_to_finish_s", "time_to_finish_ci_low_s", "time_to_finish_ci_high_s", "time_p05_s", "time_p95_s"
    assert [near[key] for key in same] == approx([NEAR] * 5)
    assert [near[key] for key in ("time_to_epsilon_s", "rounds_to_epsilon", "share_reached")] == [None] * 3
    assert not result.warnings and result.times is None


def test_unequal_work_is_said_with_each_error_and_divergence_ranks_last():
    variants = {"one": {}, "two": {"algorithm.local_steps": 2}, "wild": {"algorithm.step_size": 1e3}}
    result = mpfl_sim.compare(JOB | {"variants": variants}, jobs=1)
    assert warning(result, "unequal-work") and list(result.ranking["name"]) == list(variants)
    assert list(result.ranking["final_error"][:2]) == approx([0.25**10, 0.25**20], rel=1e-9, abs=0)
    assert list(result.ranking["time_to_finish_s"]) == approx([FAR, FAR + 10, math.nan], nan_ok=True)


def test_instances_of_a_fixed_job():
    game = {"kind": "personalized", "players": 2, "dim": 2}
    result = mpfl_sim.compare(JOB | {"game": game, "algorithm": {"step_size": 0.01}}, instances=2, jobs=1)
    assert list(result.ranking["time_to_finish_s"]) == approx([NEAR, FAR])
    assert list(result.ranking["instances_reached"]) == [2, 2]


def test_a_sweep_names_its_fastest_unless_only_the_learning_differs():
    assert mpfl_sim.sweep(JOB, jobs=1).best["time_to_finish_s"] == approx(NEAR)
    steps = mpfl_sim.sweep(JOB | {"variants": {}}, grid={"algorithm.local_steps": [1, 2]}, jobs=1)
    assert (steps.ranked_by, steps.best["algorithm.local_steps"]) == ("final_error", 2)


def test_a_time_budget_alone_is_not_cut_short_by_the_default_rounds():
    tables = {"stop": {"time": "150 s"}, "players": {"step_time": "1 ms"}, "variants": {}}
    result = mpfl_sim.sweep(JOB | tables, grid={"algorithm.step_size": [1e-6]}, jobs=1)
    assert result.best["final_error"] == approx((1 - 1e-6) ** (2 * 150_000), rel=1e-4)


def test_solve_and_upgrades_time_the_rounds():
    solved = mpfl_sim.solve(JOB, "players.step_time", ["0.1 s", "10 s"], time="22.1 s", jobs=1)
    assert (solved.value, solved.time_to_finish_s) == approx((2, 22.1), rel=0.003) and solved.time_to_epsilon_s is None
    best = mpfl_sim.upgrades(JOB, jobs=1).summary["upgrades"][0]
    assert (best["changes"], best["time_to_finish_s"]) == (["players.step_time[0]"], approx(FAR - 5))


@pytest.mark.parametrize(
    ("key", "between", "question"),
    [
        ("players.latency", ["1 ms", "1 s"], {"time": "1 h"}),
        ("algorithm.step_size", [0.01, 0.9], {"time": "1 h"}),  # the large steps get there, and the rest might
        ("players.step_time", ["1 ms", "1 s"], {"break_even": ["far", "near"]}),
    ],
)
def test_solve_draws_no_conclusion_from_runs_that_the_budget_cut_short(key, between, question):
    result = mpfl_sim.solve(JOB, key, between, **question, overrides={"stop.epsilon": 1e-9}, jobs=1)
    assert (result.outcome, result.value) == ("budget", None) and warning(result, "cut-short")
    assert result.describe()


def test_tune_chooses_a_site_that_is_no_players():
    links = [{"source": end, "target": "hub", "latency": "50 ms", "bandwidth": "1 Gbit/s"} for end in "ab"]
    tables = {"game": {"kind": "cournot", "players": 2}, "algorithm": {"step_size": 0.01}, "server": {"site": "a"}}
    tables |= {"players": {"site": ["a", "b"], "step_time": "1 s"}, "network": {"transport": "ideal", "links": links}}
    result = mpfl_sim.tune(JOB | tables, sites=True, jobs=1)
    assert result.best["settings"] == {"server.site": "hub"}
    times = result.best["time_to_finish_s"], result.baseline["time_to_finish_s"]
    assert times == approx((0.05 + 10 * 1.1, FAR), rel=1e-4)


def test_tune_minimises_bytes_and_needs_something_to_choose():
    result = mpfl_sim.tune(JOB, choose={"players.action_size": ["1 B", "4 B"]}, minimise="bytes", jobs=1)
    assert (result.best["bytes_total"], result.saving) == (11, approx(8))
    with pytest.raises(InputError, match="--sites, --variants and --choose"):
        mpfl_sim.tune(JOB)


@pytest.mark.parametrize("study", [mpfl_sim.compare, mpfl_sim.tune, mpfl_sim.upgrades, mpfl_sim.explore])
def test_with_no_end_the_error_names_both(study):
    with pytest.raises(InputError, match=r"stop\.epsilon, or stop\.rounds"):
        study(JOB | {"stop": {"time": "1 min"}})


def test_explore_ranks_variants_at_their_own_steps():
    variants = JOB["variants"] | {"busy": {"algorithm.local_steps": 3}}
    result = mpfl_sim.explore(JOB | {"variants": variants}, grid={"scale.step_time": [1]}, jobs=1)
    assert list(result.results["time_to_finish_s"]) == approx([FAR, NEAR, FAR + 20])
    assert list(result.results["rank"]) == [2, 1, 3] and warning(result, "unequal-work")
    page = mpfl_sim.report.explorer.explorer_page(result)
    (point,) = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])["points"]
    assert [row["time"] for row in point["rows"]] == ["12.1 s", "10.2 s", "32.1 s"]


@pytest.mark.parametrize("goal", [{}, TO_EPSILON], ids=["rounds", "epsilon"])
@pytest.mark.parametrize(("percent", "winner", "named"), [(50, "erratic", "median"), (95, "steady", "95th percentile")])
def test_the_percentile_decides_the_winner(goal, percent, winner, named):
    result = mpfl_sim.compare(GAMBLE, overrides=goal | {"stop.percentile": percent}, jobs=1)
    assert result.ranking["name"][0] == winner and named in result.describe()[0]
    rows = result.ranking.set_index("name").loc[["steady", "erratic"], ["time_p05_s", "time_p50_s", "time_p95_s"]]
    assert rows.to_numpy() == approx(np.array([[2, 2, 2], [1, 1, 9]]))


def test_timelines_that_stop_time_cuts_short_do_not_lower_the_rounds_of_the_job():
    result = mpfl_sim.compare(GAMBLE, overrides={"stop.time": "5 s"}, jobs=1)
    assert list(result.ranking["rounds"]) == [1, 1] and result.goal["rounds"] == 1
    assert set(result.times.query("name == 'erratic'")["time_s"].fillna(0).round(6)) == {0, 1}


def test_solve_goes_by_the_percentile():
    erratic = mpfl_sim.load(GAMBLE, GAMBLE["variants"]["erratic"] | {"stop.percentile": 95})
    result = mpfl_sim.solve(erratic, "scale.step_time", [0.1, 10], time="18 s", jobs=1)
    assert (result.value, result.time_p50_s) == approx((2, 2), rel=0.003)


def test_a_saved_comparison_draws_its_distribution(tmp_path):
    mpfl_sim.compare(GAMBLE, jobs=1).save(tmp_path)
    stored = mpfl_sim.Comparison.load(tmp_path)
    quick = np.isclose(stored.times.query("name == 'erratic'")["time_s"], 1)
    steady, erratic = (line for line in figures.distribution(stored).axes[0].lines if "steps" in line.get_drawstyle())
    assert len(quick) == 30 and tuple(steady.get_xydata()[1]) == approx((2, 100))
    assert erratic.get_ydata()[erratic.get_xdata() < 5].max() == approx(100 * quick.mean())
    with pytest.raises(InputError, match="not random"):
        figures.distribution(mpfl_sim.simulate(JOB))


@pytest.mark.parametrize("against", ["rounds", "bytes"])
def test_timelines_that_share_their_rounds_have_one_curve_against_those(against):
    times = {"players.step_time": {"distribution": "exponential", "mean": "1 s"}, "trials": 20}
    given = times | {"stop.epsilon": 1e-3, "stop.percentile": 95}
    run = figures.error(mpfl_sim.simulate(mpfl_sim.load(JOB, given), jobs=1), against).axes[0]
    assert not run.collections  # no band
    for axes in (run, figures.error(mpfl_sim.compare(JOB, overrides=given, jobs=1), against).axes[0]):
        x, errors = axes.lines[0].get_data()
        rounds = x if against == "rounds" else x / 8 - 1  # of one number, from round 0 on
        assert errors == approx(0.25 ** np.floor(rounds))


@pytest.mark.parametrize(
    "command",
    [
        ("compare",),
        ("sweep",),
        ("tune", "--variants"),
        ("upgrades",),
        ("solve", "--for", "players.step_time", "--between", "1 s,3 s", "--time", "20 s"),
    ],
    ids=lambda command: command[0],
)
def test_no_text_of_a_fixed_job_speaks_of_epsilon(command, tmp_path):
    path = tmp_path / "job.toml"
    path.write_text(tomli_w.dumps(JOB | {"game": {"kind": "cournot", "players": 2}, "algorithm": {"step_size": 0.01}}))
    reply = cli(command[0], path, *command[1:], "--jobs", 1, "--out", tmp_path / "out")
    assert reply.status == 0 and "Time to finish" in reply.out and "ε" not in reply.out
    assert cli("report", tmp_path / "out").status == 0
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "Time to finish" in page and "ε" not in page and "Not drawn" not in page
