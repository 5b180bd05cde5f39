"""A table of samples, as people save it."""

import io

import pandas as pd
import pytest
from pytest import approx

import mpfl_sim
from mpfl_sim import InputError
from mpfl_sim.base.files import InputFile
from mpfl_sim.scenario.model import Model

PLAIN = """site,dose,smoker,outcome,held
Zürich,1.5,no,well,false
Bern,2.25,yes,ill,false
Bern,1200.5,None,well,true
Zürich,-3,no,ill,false
Bern,0.5,yes,well,false
"""
# By player, in the file's order. The labels sort as None, no, yes and as ill, well.
TRAIN = [[2.25, 0, 0, 1, 1, 0], [0.5, 0, 0, 1, 1, 1], [1.5, 0, 1, 0, 1, 1], [-3, 0, 1, 0, 1, 0]]
TABLE = pd.read_csv(io.StringIO(PLAIN), keep_default_na=False)


def game(data, **keys):
    file = InputFile("rows.csv", data.encode() if isinstance(data, str) else data)
    table = {"kind": "data", "file": file, "target": "outcome", "player": "site", "test": "held", "standardise": False}
    return Model.of(mpfl_sim.load({"game": table | keys, "stop": {"error": "residual"}})).game


def saved(write):
    write(data := io.BytesIO(), index=False)
    return data.getvalue()


FORMS = {
    "plain": lambda: PLAIN,
    "semicolons": lambda: PLAIN.replace(",", ";").replace(".", ",").replace("1200", "1.200").encode("cp1252"),
    "utf-16 tabs": lambda: PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "title and gaps": lambda: "\ufeffTrial 7\n\n" + PLAIN.replace("\nBern", "\n\n# seen\nBern") + "Total,1201.75,,,\n",
    "spaces round cells": lambda: PLAIN.replace(",", " , "),
    "headings' case": lambda: PLAIN.replace("site", "SITE").replace("outcome", "Outcome").replace("true", "TRUE"),
    "pandas index": lambda: TABLE.set_axis([7, 7, 2, 9, 4]).to_csv(),
    "row numbers": lambda: TABLE.assign(n=range(1, 6), patient_id=[70, 3, 12, 9, 41]).to_csv(index=False),
    "units": lambda: TABLE.assign(dose=TABLE["dose"].astype(str) + " mg").to_csv(index=False),
    "parquet": lambda: pytest.importorskip("pyarrow") and saved(TABLE.to_parquet),
    "workbook": lambda: saved(TABLE.to_excel),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(form):
    found = game(FORMS[form]())
    assert [[*row, target] for row, target in zip(*found.train[:2], strict=True)] == TRAIN
    assert found.test.features.tolist() == [[1200.5, 1, 0, 0, 1]] and found.names == ("Bern", "Zürich")
    assert not found.warnings


def test_standardising_goes_by_the_training_rows():
    # The doses have a mean of 0.3125 and a variance of 4.04296875. No training row has "None".
    assert list(game(PLAIN, standardise=True).test.features[0]) == approx([1200.1875 / 4.04296875**0.5, 1, -1, -1, 1])


def test_numbers_sort_as_numbers():
    assert game(PLAIN.replace("Bern", "10").replace("Zürich", "9")).names == ("9", "10")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (PLAIN.replace("ill", "ILL", 1), "file-letter-case"),
        (PLAIN.replace("2.25", "2+").replace("-3", "0.5"), "file-mixed-column"),
    ],
)
def test_what_is_guessed_is_warned_of(text, code):
    found = game(text)
    assert [note.code for note in found.warnings] == [code] and found.classes == 2


LONG = "site,dose,outcome,held\n" + "".join(f"{k % 2},{k / 7},{k % 3},0\n" for k in range(300))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PLAIN.replace("2.25", ""), r'rows.csv: line 3 \(row 2\), column "dose": the value is missing'),
        (PLAIN.replace("-3", "NA"), r'line 5 \(row 4\), column "dose": the value is missing'),
        (PLAIN.replace("None", "?"), r'line 4 \(row 3\), column "smoker": the value is missing'),
        (PLAIN.replace("-3", "inf"), 'column "dose": the number is infinite'),
        (PLAIN.replace("ill", "well"), 'column "outcome": the target is constant'),
        (TABLE.assign(who=list("ABCDE")).to_csv(index=False), 'column "who": it has 5 different names'),
        (PLAIN.replace("true", "maybe"), 'column "held": "maybe"'),
        (PLAIN.replace("well,false\nBern", "well,true\nBern").replace("no,ill,false", "no,ill,true"), "Zürich"),
        (PLAIN.replace("outcome", "outcomes"), 'game.target: rows.csv: .* Did you mean "outcomes"'),
        (LONG + "0,1x,1,0\n", r'line 302 \(row 301\), column "dose": "1x" is unlike'),
        (LONG + "0,1,5,1,0\n", "line 302: the row has more cells"),
        (LONG + '0,"1,1,0\n', "quotation marks"),
        (PLAIN[: PLAIN.index("\n")], "no rows"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_fault_is_named(text, words):
    with pytest.raises(InputError, match=words):
        game(text)


def test_a_slip_in_a_label_is_warned_of():
    text = PLAIN + 8 * "Bern,1,no,well,false\n" + "Bern,1,no,well.,false\n"
    assert [note.code for note in game(text).warnings] == ["file-similar-labels"]
