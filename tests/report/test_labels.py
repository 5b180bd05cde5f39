"""Keys in words, names and times that are told apart, and the studies' tables that use them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text

import mpfl_sim
from mpfl_sim import figures
from mpfl_sim.report.contents import KINDS
from mpfl_sim.report.labels import key_title, shortened, sizes_of, value_texts
from mpfl_sim.results.text import duration_beside

# One round takes three latencies and the slower player's step.
PAIR = {
    "game": {"kind": "personalized", "players": 2},
    "players": {"latency": "10 ms", "step_time": "1 s"},
    "network": {"transport": "ideal"},
    "stop": {"rounds": 1},
}


def texts(figure):
    return {" ".join(text.get_text().split()) for text in figure.findobj(Text)}


def first_table(result):
    listing = KINDS[result.command][1](result).tables[0]
    return listing, dict(zip(listing.headings, zip(*listing.rows, strict=True), strict=True))


@pytest.mark.parametrize(
    ("key", "title"),
    [
        ("players.step_time[6]", "Step time of player 6"),
        ("network.links[3].bandwidth", "Bandwidth of link 3"),
        ("server.aggregate_time", "Server's aggregate time"),
        ("scale.action_size", "Factor on action size"),
        ("game.coupling", "Game coupling"),
        ("seed", "Seed"),
    ],
)
def test_a_key_in_words(key, title):
    assert key_title(key) == title


def test_values_have_their_units_and_sizes():
    assert value_texts("players.latency", ["10ms", "1e3 ms", "0"]) == ["10 ms", "1e3 ms", "0"]
    assert value_texts("scale.latency", [1.0, 1.00001, 1 / 3]) == ["× 1", "× 1.00001", "× 0.333333"]
    assert sizes_of("network.loss", ["2%", "0.001"]) == [0.02, 0.001]
    assert sizes_of("server.site", ["2", "1"]) is None


@given(st.lists(st.tuples(st.integers(0, 40), st.text("ab", max_size=3), st.integers(0, 40)), max_size=6))
def test_different_names_never_read_alike(parts):
    names = ["x" * before + own + "y" * after for before, own, after in parts]
    assert len(set(shortened(names, 20))) == len(set(names))


def test_a_cut_name_keeps_what_differs():
    ends = [f"quorum with a deadline of {n} s" for n in (1, 2)]
    middles = [f"the server is in {site} and waits for everyone" for site in ("Ohio", "Oslo")]
    assert shortened(ends, 12) == ["quoru…of 1 s", "quoru…of 2 s"]
    assert shortened(middles, 20) == ["the se…s in Ohio an…", "the se…s in Oslo an…"]


@pytest.mark.parametrize(
    ("time", "other", "text"),
    [
        (180.06, 180, "3 min 0.1 s"),
        (179.9992, 180, "2 min 59.999 s"),
        (9241.3, 9247, "2 h 34 min 1 s"),
        (0.07191, 0.07194, "71.91 ms"),
        (180.06, 170, "3 min"),
        (180.06, 180.06 + 1e-12, "3 min"),
    ],
)
def test_a_time_has_the_digits_that_tell_it_from_another(time, other, text):
    assert duration_beside(time, [other, None]) == text


def test_a_sweep_is_titled_in_words():
    result = mpfl_sim.sweep(PAIR, grid={"scale.latency": [0.5, 2], "players.step_time": ["1s", "2s"]})
    assert {"Factor on latency", "× 0.5", "Players' step time", "2 s"} <= texts(figures.heatmap(result))
    assert "Players' step time: 2 s" in texts(figures.sweep(result, where={"players.step_time": "2 s"}))
    assert first_table(result)[1]["Factor on latency"] == ("× 0.5", "× 0.5", "× 2", "× 2")


def test_a_sweep_warns_of_fedavgs_target_only_beside_another_method():
    for kinds, count in ((["fedavg"], 0), (["fedavg", "pearl-sgd"], 1)):
        assert len(KINDS["sweep"][1](mpfl_sim.sweep(PAIR, grid={"algorithm.kind": kinds})).notices) == count


def test_a_comparison_tells_its_entries_apart():
    name = "the one in which the server stands in {} and waits for every player".format
    result = mpfl_sim.compare(PAIR | {"variants": {name("Ohio"): {}, name("Oslo"): {"players.latency": "9.9 ms"}}})
    assert first_table(result)[1]["Time to finish"] == ("1.0297 s", "1.03 s")
    assert "within 0.5% of" in result.sentences()[0]
    for figure in (figures.ranking(result), figures.error(result)):
        assert all(any(site in text for text in texts(figure)) for site in ("Ohio", "Oslo"))


def test_a_sentence_keeps_the_end_of_a_long_name():
    names = ["x" * 70 + end for end in "ab"]
    result = mpfl_sim.compare(PAIR | {"variants": {names[0]: {}, names[1]: {"players.step_time": "1 ms"}}})
    assert 'xb" is first' in result.sentences()[0] and result.sentences()[0].endswith('xa".')


def test_a_solution_counts_what_it_lists_and_judges_each_value():
    result = mpfl_sim.solve(PAIR, "players.step_time", ["100 s", "300 s"], time="180.4 s")
    columns = first_table(result)[1]
    assert "within 3 min 0.4 s" in result.sentences()[0]
    assert f"tried {len(columns['Verdict'])} values" in result.sentences()[-1]
    assert list(columns["Verdict"]) == ["late" if step + 0.03 > 180.4 else "in time" for step in result.points["value"]]
    assert len(set(columns["Time to finish"])) == len(result.points)


def test_a_tunings_table_leads_with_the_chosen_row():
    result = mpfl_sim.tune(PAIR, choose={"players.latency": ["1 ms", "5 ms"]})
    result.candidates["chosen"] = result.candidates["choice"].str.contains("5 ms")  # as in a near tie
    listing, columns = first_table(result)
    assert columns["Chosen"] == ("yes", "", "") and "5 ms" in columns["Choice"][listing.marked]
    assert "near tie" in listing.remark


def test_upgrades_name_what_to_buy():
    links = [{"source": a, "target": b, "latency": "1 ms", "bandwidth": "1 Mbit/s"} for a, b in ("ab", "bc", "cd")]
    changes = {
        "game.players": 3,
        "players.name": ["mine", "farm", "bank"],
        "players.step_time": ["200 s", "200 s", "1 s"],
    }
    changes |= {"server.site": "a", "players.site": "d", "network.links": links, "players.action_size": "1 MB"}
    result = mpfl_sim.upgrades(PAIR, overrides=changes)
    named = {"step time of players 0 (mine), 1 (farm)", 'bandwidth of links "a" – "b", "b" – "c", "c" – "d"'}
    assert named <= set(first_table(result)[1]["Upgrade"]) & texts(KINDS["upgrades"][1](result).panels[0].draw())
