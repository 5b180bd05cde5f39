import pytest

from mpfl_sim.base.files import InputFile
from mpfl_sim.inputs.naming import Naming
from mpfl_sim.inputs.numbering import by_name, by_number
from mpfl_sim.scenario.peers import match_nodes


@pytest.mark.parametrize(
    ("labels", "players", "first"),
    [
        (["2", "0", "1"], [2, 0, 1], 0),
        (["3", "1.0", "2"], [2, 0, 1], 1),
        (["1", "2"], [1, 2], 0),  # a log may lack player 0
        (["2", "3"], [1, 2], 1),
        (["0", "x", "2"], [0, None, 2], 0),
    ],
)
def test_three_players_count_from_0_or_1(labels, players, first):
    numbering = by_number(labels, 3)
    assert ([numbering.players.get(label) for label in labels], numbering.first) == (players, first)


def test_labels_that_are_mostly_words_are_names():
    assert by_number(["a", "b", "7"], 3) is None


def test_a_shared_name_stands_for_nobody():
    assert by_name(["a", "b", None, "a", "c"]) == {"b": 1, "c": 4}


@pytest.mark.parametrize(
    ("edge", "names", "ends", "in_file_order"),
    [
        ("1,0", ["1", "0"], (1, 0), False),  # numbers from 0 come before names
        ("2,1", ["2", "1"], (0, 1), False),  # and names before numbers from 1
        ("2,1", ["a", "b"], (1, 0), False),
        ("B,A", ["a", "b"], (1, 0), False),
        ("7,3", ["a", "b"], (0, 1), True),
    ],
)
def test_a_graphs_nodes_are_matched_in_the_first_way_that_fits_them_all(edge, names, ends, in_file_order):
    match = match_nodes(InputFile("g.csv", f"source,target\n{edge}\n".encode()), Naming(), {"name": names})
    assert (match.edges.edges, match.in_file_order) == ((ends,), in_file_order)
