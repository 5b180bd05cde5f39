import subprocess
import sys
import xml.etree.ElementTree as ET
from dataclasses import replace
from io import BytesIO
from statistics import median_low
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import mpfl_sim
from mpfl_sim import InputError, figures, load, simulate
from mpfl_sim.report.style import COLOURS, GREY, INK, MARKERS
from mpfl_sim.results.mean_curve import mean_curve

pytestmark = pytest.mark.filterwarnings("error")

NAME = "<script>alert(1)</script> $x_ [/bold]"
TAU, STEP, LATENCY = "algorithm.local_steps", "algorithm.step_size", "players.latency"
# Round 0 ends at 10 ms, and each later one takes 10 + τ + 10 ms.
ROBOTS = {"game": {"kind": "robots"}, "players": {"latency": "10 ms"}, "stop": {"epsilon": 1e-6, "rounds": 200}}
UNEVEN = {"players.step_time": {"distribution": "exponential", "mean": "20 ms"}, STEP: 0.02, "trials": 8}


def run(changes=None):
    return simulate(load(ROBOTS, changes))


def sweep(grid, changes=None):
    return mpfl_sim.sweep(load(ROBOTS, changes), grid=grid, jobs=1)


def texts(figure):
    """What a reader sees. Mathtext would come apart into single letters."""
    figure.savefig(buffer := BytesIO(), format="svg")
    return [node.text or "" for node in ET.fromstring(buffer.getvalue()).iterfind(".//{*}text")]


def marks(axes, marker):
    return [tuple(point) for line in axes.lines if line.get_marker() == marker for point in line.get_xydata()]


def bars(figure, label):
    (found,) = (collection for collection in figure.axes[0].collections if collection.get_label() == label)
    return sorted(tuple(path.get_extents().intervalx) for path in found.get_paths())


@pytest.fixture(scope="module")
def plain_run():
    return run()


def test_error_is_drawn_in_the_unit_that_its_axis_names(plain_run):
    expected = {
        "time": ("Simulated time (ms)", 10 + 21 * np.arange(5)),
        "rounds": ("Rounds", np.arange(5)),
        "bytes": ("Data moved (B)", 40 + 200 * np.arange(5)),  # 5 actions of 8 B go up, and 20 come down
    }
    for against, (label, x) in expected.items():
        (axes,) = figures.error(plain_run, against).axes
        assert axes.get_xlabel() == label
        assert axes.lines[0].get_xdata() == approx(x)
        assert axes.lines[0].get_ydata() == approx(plain_run.history["error"].to_numpy())
        assert marks(axes, "o") == [approx((x[-1], 1e-6))]


def test_the_median_of_own_timelines_crosses_where_the_summary_says():
    result = run(UNEVEN | {"trials": 5})
    curve = mean_curve(result)
    first = curve[curve["error"] <= 1e-6].iloc[0]
    assert result.own_timelines
    assert (first["time_s"], first["round"]) == approx((result.time_to_epsilon_s, result.rounds_to_epsilon))
    assert curve["forecast"].dropna().to_numpy() == approx(curve.dropna()["error"].to_numpy())  # there is no noise


def test_thinning_the_history_barely_moves_the_mean():
    thinned = mean_curve(result := run(UNEVEN | {"output.every": 4}))
    crossing = thinned.loc[thinned["time_s"] == result.time_to_epsilon_s, "error"].item()
    assert crossing == approx(1e-6, rel=0.4)  # holding each kept error would give about twice ε


@settings(max_examples=20)
@given(st.lists(st.lists(st.tuples(st.integers(1, 5), st.floats(1e-9, 1e3)), min_size=1, max_size=6), min_size=1))
def test_the_median_is_that_of_each_trials_latest_error(trials):
    rows = [
        (trial, round, float(sum(gap for gap, _ in steps[: round + 1])), error, 0)
        for trial, steps in enumerate(trials)
        for round, (_, error) in enumerate(steps)
    ]
    history = pd.DataFrame(rows, columns=["trial", "round", "time_s", "error", "bytes_total"])
    summary = {"own_timelines": True, "percentile": 50, "trials": len(trials), "epsilon": 1, "time_to_epsilon_s": None}
    summary["error"] = "relative"
    curve = mean_curve(SimpleNamespace(history=history, forecast=None, summary=summary, **summary))
    for point in curve.itertuples():
        latest = {trial: steps[0][1] for trial, steps in enumerate(trials)}
        latest |= {trial: error for trial, _, time, error, _ in rows if time <= point.time_s}
        errors = list(latest.values())
        assert (point.low, point.error, point.high) == approx((min(errors), median_low(errors), max(errors)))


def test_several_runs_are_overlaid_and_a_diverged_one_does_not_flatten_them(plain_run):
    figure = figures.error({NAME: plain_run, "$a$": run({TAU: 4}), "_wild": run({STEP: 1.0})})
    assert {NAME, "$a$", "_wild (diverged)"} <= {text.strip() for text in texts(figure)}
    assert figure.axes[0].get_ylim()[1] < 1e3


@pytest.mark.parametrize("last", [0.0, np.inf, np.nan])
def test_errors_that_no_logarithm_shows_leave_the_axis_finite(plain_run, last):
    history = plain_run.history.assign(error=[1, 0.1, 0.01, 0.001, last])
    figure = figures.error(replace(plain_run, history=history))
    assert "Relative squared error" in texts(figure)
    assert 1e-7 < figure.axes[0].get_ylim()[0] < figure.axes[0].get_ylim()[1] < 1e3


def test_the_style_holds_when_a_user_saves_and_does_not_leak(plain_run, tmp_path):
    with matplotlib.rc_context({"pdf.fonttype": 3, "text.usetex": True, "font.size": 30}):
        before = matplotlib.rcParams.copy()
        figure = figures.error(plain_run)
        for suffix in ("pdf", "png", "svg"):
            figure.savefig(tmp_path / f"error.{suffix}")
        assert matplotlib.rcParams.copy() == before
    pdf = (tmp_path / "error.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert (tmp_path / "error.png").read_bytes()[:4] == figure._repr_png_()[:4] == b"\x89PNG"
    assert {label.get_size() for label in figure.axes[0].get_xticklabels()} == {9}


def test_figures_do_without_pyplot():
    code = "import sys; from mpfl_sim import figures; sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_time_split_stacks_each_players_seconds():
    figure = figures.time_split(run({"players.step_time": ["1 ms"] * 4 + ["6 ms"]}))
    # Four rounds: five uploads, four downloads, and 5 ms a round of waiting for the slow player.
    assert [group[0].get_width() for group in figure.axes[0].containers] == approx([4, 50, 40, 20])
    assert figure.axes[0].get_xlabel() == "Simulated time (ms)"


def test_a_thousand_players_stay_legible():
    game = {"kind": "cournot", "players": 1000, "dim": 1}
    slow = ["1 ms"] * 700 + ["50 ms"] + ["1 ms"] * 299
    result = simulate({"game": game, "players": {"step_time": slow}, "stop": {"rounds": 1}})
    split, gantt, network = (texts(draw(result)) for draw in (figures.time_split, figures.gantt, figures.network))
    assert max(map(len, (split, gantt, network))) < 60
    assert "player 700" in gantt
    assert any("of 1,000" in text for text in network)


@pytest.mark.parametrize(
    "changes",
    [
        UNEVEN,
        UNEVEN | {"sync.kind": "quorum", "sync.count": 2, "output.every": 7},
        {"peers.graph": "ring", "players.uplink": "10 kbit/s", STEP: 0.02},
        {STEP: "horizon", "stop.rounds": 400, "stop.epsilon": None, TAU: 3},
    ],
)
def test_a_replayed_gantt_chart_shows_the_runs_own_spans(changes):
    replayed, traced = figures.gantt(run(changes)), run(changes | {"output.spans": 100})
    unit = {"Simulated time (ms)": 1e-3, "Simulated time (s)": 1}[replayed.axes[0].get_xlabel()]
    end = replayed.axes[0].get_xlim()[1] * unit * 0.999
    for kind in ("compute", "send", "receive"):
        spans = traced.spans[(traced.spans["kind"] == kind) & (traced.spans["end_s"] < end)]
        shown = [bar for bar in np.multiply(bars(replayed, kind), unit) if bar[1] < end]
        assert len(shown) >= 5
        assert np.ravel(shown) == approx(np.ravel(sorted(zip(spans["start_s"], spans["end_s"], strict=True))))


def test_a_gantt_chart_prefers_the_stored_spans():
    figure = figures.gantt(run({"output.spans": 1, "output.spans_from": 2}))
    assert bars(figure, "compute") == [approx((41, 42))] * 5


def test_a_run_that_cannot_be_replayed_truly_is_refused(plain_run):
    edited = replace(plain_run.scenario, text=plain_run.scenario.text.replace('"10 ms"', '"9 ms"'))
    with pytest.raises(InputError, match="no longer gives"):
        figures.gantt(replace(plain_run, scenario=edited))
    game = SimpleNamespace(dims=[1, 1], x0=[1, 1], equilibrium=[0, 0], gradient=lambda player, x: x[[player]])
    with pytest.raises(InputError, match=r"Python.*output\.spans"):
        figures.gantt(simulate(load({"algorithm": {"step_size": 0.1}, "stop": {"rounds": 3}}, game=game)))


def loads(figure):
    return sorted(figure.axes[0].collections[-1].get_array())


def test_a_stars_links_carry_both_directions(plain_run):
    # In four rounds a player sends 5 × 8 B and receives 4 × 32 B.
    assert loads(figures.network(plain_run)) == [168] * 5 + [840]
    with pytest.raises(InputError, match="no peer graph"):
        figures.network(plain_run, peers=True)


def test_a_map_places_sites_without_coordinates_and_keeps_names_as_text(tmp_path):
    nodes = '[{"id": "$a$", "pos": [0, 50]}, {"id": "b", "pos": [10, 55]}, {"id": "server"}]'
    edges = '[{"source": "$a$", "target": "server"}, {"source": "server", "target": "b"}]'
    (tmp_path / "map.json").write_text(f'{{"nodes": {nodes}, "edges": {edges}}}')
    network = {"topology": str(tmp_path / "map.json"), "default_latency": "1 ms", "default_bandwidth": "1 Mbit/s"}
    placed = {"network": network, "players.site": ["$a$"] * 3 + ["server", "b"]}
    figure = figures.network(run(placed | {"server.site": "b"}))
    assert loads(figure) == [3 * 168, 4 * 168]
    assert marks(figure.axes[0], "s")[0][1] == 55
    assert "$a$ (3 players)" in texts(figure)
    assert "without coordinates (1)" in figure.caption
    assert len(loads(figures.network(run(placed | {"peers.graph": "ring"}), peers=True))) == 5


def test_players_go_by_name_or_site_and_each_direction_has_its_own_rate():
    link = {"source": "A", "target": "B", "latency": "1 ms", "bandwidth": "8 kbit/s", "reverse_bandwidth": "80 kbit/s"}
    changes = {"network.links": [link], "players.site": list("AABBB"), "server.site": "B", "players.uplink": "1 Mbit/s"}
    unnamed, named = run(changes), run(changes | {"players.name": ["$a$", "bo", "cy", "cy", "di"]})
    for draw in (figures.time_split, figures.gantt):
        assert {"player 0 (A)", "player 4 (B)"} <= set(texts(draw(unnamed)))
        assert {"$a$", "bo", "player 2 (cy)", "player 3 (cy)", "di"} <= set(texts(draw(named)))
    figure = figures.network(named)
    words = [text.get_text() for text in figure.axes[-1].texts]
    # Two players send 5 × 8 B each, and receive 4 × 32 B.
    assert words[:4] == ["A → B", "80 B, 8 kbit/s", "B → A", "256 B, 80 kbit/s"]
    assert {"$a$, bo", "$a$ uplink"} <= set(texts(figure))


def test_a_matrix_shows_the_pairs_in_use(tmp_path):
    (tmp_path / "rtt.csv").write_text("from,a,b,c\na,0,10,20\nb,10,0,30\nc,20,30,0\n")
    changes = {"network.rtt_matrix": str(tmp_path / "rtt.csv"), "players.site": list("abbcc"), "server.site": "a"}
    assert loads(figures.network(run(changes))) == [2 * 168, 2 * 168]


def test_a_sweep_puts_quantities_in_order_and_to_scale():
    result = sweep({LATENCY: ["1 s", "10 ms", "100 ms"]})
    (axes,) = figures.sweep(result).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["10 ms", "100 ms", "1 s"]
    assert (axes.get_xscale(), axes.get_ylabel()) == ("log", "Time to ε (ms)")
    # Four rounds cross the link nine times, and compute for 4 ms.
    assert axes.lines[0].get_xydata() == approx(np.array([[0.01, 94], [0.1, 904], [1, 9004]]))
    with pytest.raises(InputError, match="two different keys"):
        figures.heatmap(result)


@pytest.fixture(scope="module")
def grid():
    return sweep({TAU: [8, 1], STEP: [1e-4, 0.03, 1.0], LATENCY: ["0 s", "1 s"]}, {"stop.rounds": 40})


def test_a_heatmap_marks_the_best_tau_and_tells_the_gaps_apart(grid):
    figure = figures.heatmap(grid, where={LATENCY: "1000 ms"})
    axes = figure.axes[0]
    # Over a slow link, 8 steps beat 1. The small step runs out of rounds, and the large one diverges.
    assert marks(axes, "o") == marks(axes, "*") == [(1, 1)]
    assert bars(figure, "missed ε") == [(-0.5, 0.5)] * 2
    assert bars(figure, "diverged") == [(1.5, 2.5)] * 2
    assert len({collection.get_hatch() for collection in axes.collections}) == 3
    assert "1\xa0s" in axes.get_title("left")


def test_a_heatmap_over_two_other_keys_names_each_cells_best_tau(grid):
    axes = figures.heatmap(grid, LATENCY, STEP).axes[0]
    best = grid.results.dropna(subset="time_to_epsilon_s").groupby(LATENCY)["time_to_epsilon_s"].min()
    assert "Time to ε (ms)" in texts(axes.figure)
    cells = {text.get_position(): text.get_text().replace(",", "").split("\n") for text in axes.texts}
    assert {place: (float(time), tau) for place, (time, tau) in cells.items()} == {
        (0, 1): (approx(1e3 * best["0 s"], rel=0.005), "τ = 1"),
        (1, 1): (approx(1e3 * best["1 s"], rel=0.005), "τ = 8"),
    }


def test_a_heatmap_carries_its_numbers_and_grows_to_hold_them():
    result = sweep({LATENCY: [f"{ms} ms" for ms in range(10, 24)], "players.step_time": ["1 ms", "2 ms"]})
    figure = figures.heatmap(result)
    figure.draw_without_rendering()
    # Four rounds cross the link nine times, and take four steps.
    expected = {(x, y): str(9 * (10 + x) + 4 * (1 + y)) for x in range(14) for y in range(2)}
    assert {text.get_position(): text.get_text() for text in figure.axes[0].texts} == expected
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def ranked(figure):
    """Each bar's name and remark, from the top down."""
    words = [text.get_text() for text in figure.axes[0].texts]
    return list(zip(words[::2], words[1::2], strict=True))


def stripes(axes):
    """The colour of each stripe, in the order in which they follow one another along the line."""
    dashed = [line for line in axes.lines if line.is_dashed() and line.get_color() not in (GREY, INK)]
    starts = [-offset % sum(dashes) for offset, dashes in (line._dash_pattern for line in dashed)]
    assert len(set(starts)) == len(starts)
    return [line.get_color() for _, line in sorted(zip(starts, dashed, strict=True))]


@pytest.fixture(scope="module")
def sites():
    """The players are at "0". The server is 30 ms from them at "1" and at "2", and 10 ms at "3"."""
    far = {"1": "30 ms", "2": "30 ms", "3": "10 ms"}
    links = [{"source": "0", "target": site, "latency": ms, "bandwidth": "unlimited"} for site, ms in far.items()]
    changes = {"network.links": links, "players.site": "0", "server.site": "0", LATENCY: 0}
    return sweep({"server.site": list(far), "players.step_time": ["1 ms", "50 ms"]}, changes)


def test_a_key_of_names_gets_ranked_bars_even_if_they_look_like_numbers(sites):
    figure = figures.sweep(sites, "server.site")
    assert ranked(figure) == [("3", "94 ms"), ("1", "274 ms"), ("2", "274 ms")]  # nine crossings and four steps
    assert [bar.get_width() for bar in figure.axes[0].patches] == approx([94, 274, 274])
    assert "1\xa0ms" in figure.axes[0].get_title("left")


def test_each_bar_is_at_its_best_tau_or_says_why_it_has_none():
    variants = {"wild": {STEP: 1.0}, NAME: {LATENCY: "1 s"}, "near": {LATENCY: 0}}
    result = mpfl_sim.sweep(load(ROBOTS | {"variants": variants}, {STEP: 0.03}), grid={TAU: [1, 8]}, jobs=1)
    figure = figures.sweep(result, "variant")
    assert [remark.rpartition(", ")[2] for _, remark in ranked(figure)] == ["τ = 1", "τ = 8", "diverged"]
    assert ranked(figure)[0][0] == "near" and any(text.endswith("$x_ [/bold]") for text in texts(figure))


def test_long_names_are_not_cut_until_they_read_alike():
    variants = {f"a server in {town} of the north": {} for town in ("Oslo", "Umea")}
    figure = figures.heatmap(mpfl_sim.sweep(ROBOTS | {"variants": variants}, grid={TAU: [1, 2]}, jobs=1))
    assert len({label.get_text() for label in figure.axes[0].get_yticklabels()}) == 2


def test_a_switch_gets_bars_with_their_intervals():
    result = sweep({"sync.overlap": [False, True]}, UNEVEN)
    figure = figures.sweep(result)
    rows = result.results.sort_values("time_to_epsilon_s")
    unit = {"Time to ε, median (ms)": 1e-3, "Time to ε, median (s)": 1}[figure.axes[0].get_xlabel()]
    assert [name for name, _ in ranked(figure)] == list(rows["sync.overlap"].astype(str))
    assert [x * unit for x, _ in marks(figure.axes[0], "|")] == approx(
        rows.filter(like="epsilon_ci_").to_numpy().ravel()
    )


def test_lines_that_coincide_are_striped_and_their_marks_stand_apart(sites):
    figure = figures.sweep(sites, "players.step_time")
    (axes,) = figure.axes
    assert stripes(axes) == list(COLOURS[:2]) and "coincide" in figure.caption
    marked = [line for line in axes.lines if line.get_marker() in list(MARKERS[:3])]
    one, two, alone = (line.get_transform().transform(line.get_xydata()[0]) for line in marked)
    assert one[1] == approx(two[1]) and one[0] + 2 < alone[0] < two[0] - 2


def test_error_curves_that_coincide_are_striped():
    runs = {ms: run({LATENCY: f"{ms} ms"}) for ms in (10, 30, 90)}
    assert stripes(figures.error(runs, "rounds").axes[0]) == list(COLOURS[:3])
    assert stripes(figures.error(runs, "time").axes[0]) == []


def test_a_sweep_shows_points_without_a_value_above_the_plot(grid):
    strip, _ = figures.sweep(grid, STEP).axes
    gaps = [label.get_text() for label in strip.get_yticklabels()]
    shown = {(x, gaps[int(row)]) for line in strip.lines for x, row in line.get_xydata()}
    assert shown == {(1e-4, "missed ε"), (1.0, "diverged")}


def test_a_point_whose_error_grew_stays_off_the_scale_of_final_errors():
    figure = figures.heatmap(sweep({TAU: [1, 2], STEP: [0.03, 0.2]}, {"stop.epsilon": None, "stop.rounds": 3}))
    assert bars(figure, "error grew") == [(0.5, 1.5)] * 2
    assert figure.axes[0].collections[0].norm.vmax < 1


def test_fedavg_is_labelled_and_never_the_best():
    variants = {"slow": {LATENCY: "1 s"}, "fed": {"algorithm.kind": "fedavg"}}
    figure = figures.sweep(mpfl_sim.sweep(ROBOTS | {"variants": variants}, jobs=1))
    assert [name for name, _ in ranked(figure)] == ["slow", "fed (other target)"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"x": "algorithm.step"}, "Did you mean"), ({"value": "outcome"}, "numbers"), ({"where": {TAU: 3}}, "no point")],
)
def test_a_key_that_the_sweep_lacks_is_refused(grid, options, message):
    with pytest.raises(InputError, match=message):
        figures.sweep(grid, **options)


def test_a_ranking_has_bars_intervals_and_the_reason_for_a_miss():
    variants = {NAME: UNEVEN, "near": {LATENCY: "1 ms"}, "wild": {STEP: 1.0}}
    result = mpfl_sim.compare(ROBOTS | {"variants": variants})
    figure = figures.ranking(result)
    (axes,), uneven = figure.axes, result.ranking.set_index("name").loc[NAME]
    unit = {"Time to ε, median (ms)": 1e-3, "Time to ε, median (s)": 1}[axes.get_xlabel()]
    assert [bar.get_width() * unit for bar in axes.patches] == approx([0.013, 0.094, uneven["time_to_epsilon_s"], 0])
    assert [x * unit for x, _ in marks(axes, "|")] == approx(list(uneven.filter(like="time_to_epsilon_ci")))
    assert {NAME, "13 ms, 7.23×", "missed ε: diverged"} <= set(texts(figure))


def test_the_frontier_joins_the_candidates_that_no_other_beats():
    result = mpfl_sim.tune(load(ROBOTS, {"algorithm.noise_std": 3.0, "stop.epsilon": 1e-4, "stop.rounds": 2000}))
    axes = figures.frontier(result).axes[0]
    (front,) = (line.get_xydata() for line in axes.lines if line.get_drawstyle() == "steps-post")
    assert len(front) > 1
    assert not any((spot < point).all() for spot in axes.lines[0].get_xydata() for point in front)
    assert marks(figures.local_steps(result).axes[0], "*")[0][0] == result.best["local_steps"]
