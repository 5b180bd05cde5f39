import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.units import BitRate, Bytes, Seconds
from mpfl_sim.inputs.fields import Names, after, find_unit, read_quantity
from mpfl_sim.inputs.tables import read_cells


def table(text):
    return read_cells(InputFile("t.csv", text.encode()))


def cells(text):
    read = table(text)
    return [[read.plain(cell) for cell in row.cells] for row in read.rows]


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,2\n3,4.25\n",
        "a;b\n1,5;2\n3;4,25",
        "a\tb\n1,5\t2\n3\t4,25\n",
        "a   b\n 1.5 2\n3   4.25\n",
        "a b\n1,5 2\n3 4,25\n",
        "\ufeffa,b\r\n1.5,2\r\n3,4.25\r\n",
        "a,b\r1.5,2\r3,4.25\r",
        "\n,\na , b,\n\n1.5, 2,\n,,\n3,4.25,\n\n",
        '"a","b"\n"1,5" ,"2"\n"3","4,25"\n',
        "```csv\na,b\n1.5,2\n3,4.25\n```\n",
        "Our labs\n\n| a | **b** |\n|:--|--:|\n| 1.5 | 2 |\n| 3 | `4.25` |\n\nAs of May.\n",
        "a | b\n--- | ---\n1.5 | 2\n3 | 4.25\n",
        '[{"a": 1.5, "b": 2}, {"b": 4.25, "a": 3}]',
        "sep=;\na;b\n1,5;2\n3;4,25\n",
        "# made by us, today\na,b\n1.5,2\n3,4.25\n",
        "a,b\n１．５,2\u00a0\n3,4.25\n",
    ],
)
def test_every_dialect_gives_the_same_cells(text):
    assert cells(text) == [["a", "b"], ["1.5", "2"], ["3", "4.25"]]


def test_rows_keep_their_line_in_the_file():
    assert [row.line for row in table('a,b\n\n"x\ny",1\nz,2\n').rows] == [1, 3, 5]


def test_units_stay_with_their_number_between_spaces():
    assert cells("site latency (ms) up\nParis 4 ms 20 Mbit/s\n") == [
        ["site", "latency (ms)", "up"],
        ["Paris", "4 ms", "20 Mbit/s"],
    ]


@pytest.mark.parametrize(
    ("row", "first"),
    [
        ("1,234;5,5", "1.234"),
        ("1.234;0.5", "1.234"),
        ("1.234,5;2", "1234.5"),
        ('"1,234,567",2', "1234567"),
        ("1.234;0,5", "1234"),
        ("1,234;0.5", "1234"),
        ('"1,234","1,234,567"', "1234"),
    ],
)
def test_the_other_cells_tell_decimals_from_thousands(row, first):
    assert cells(row)[0][0] == first


@pytest.mark.parametrize(
    "row", ["1,234;5", "1,234;0.5;0,5", "1.234;5", "1.234;10.200.100.100", '"1,234",5', "1,234\t5"]
)
def test_a_number_that_reads_two_ways_is_refused(row):
    with pytest.raises(InputError, match=r"thousands or decimals. Write 1234"):
        cells(row)


def test_a_blank_stays_blank():
    assert [row.cells for row in table("a,b,c\n1,,3\n4\n").body(1, 3)] == [("1", "", "3"), ("4", "", "")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,5,2\n", "line 2: .*decimal points"),
        ("a b\n1 2\n3\n", "line 3: .*Spaces cannot mark a blank"),
        ('a,b\n"1,2\n3,4\n5,6', "line 2: .*quotation marks"),
        ("a,b\n", "no rows under the header"),
        ("\n,,\n", "empty"),
    ],
)
def test_a_broken_table_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        table(text).body(1, 2)


@given(
    st.lists(st.lists(st.integers(0, 10**6), min_size=2, max_size=2), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), (" ", "."), (" ", ",")]),
)
def test_numbers_survive_any_dialect(rows, dialect):
    delimiter, mark = dialect
    text = "\n".join(delimiter.join(f"{n / 100:.2f}".replace(".", mark) for n in row) for row in rows)
    assert cells(text) == [[f"{n / 100:.2f}" for n in row] for row in rows]


@pytest.mark.parametrize(
    ("text", "kind", "unit"),
    [
        ("MS", Seconds, "ms"),
        ("seconds", Seconds, "s"),
        ("MBIT/S", BitRate, "Mbit/s"),
        ("Mbit_per_s", BitRate, "Mbit/s"),
        ("MB_s", BitRate, "MB/s"),
        ("MBYTES", Bytes, "MB"),
        ("MBPS", BitRate, None),
        ("mb/s", BitRate, None),
        ("Mb/S", BitRate, None),
        ("kb", Bytes, None),
    ],
)
def test_letter_case_is_forgiven_unless_it_tells_bits_from_bytes(text, kind, unit):
    assert find_unit(text, kind) == unit


@pytest.mark.parametrize("heading", ["step_time_ms", "Step Time (ms)", "stepTime[ms]", "STEP-TIME in ms", "steptimems"])
def test_a_heading_splits_into_key_and_unit(heading):
    assert after("step_time", heading) == "ms"


def test_names_are_forgiving_only_where_that_is_safe():
    names = Names(["East US", "east-us", "West US", "rack 11"], "a site")
    assert (names.find("westus"), names.find("east-us")) == ("West US", "east-us")
    with pytest.raises(InputError, match='could be "East US" or "east-us"'):
        names.find("EASTUS")
    with pytest.raises(InputError, match='Did you mean "rack 11"'):
        names.find("rack 1-1")


@given(st.text("aZ ,1ãüé€–µ", min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_text_survives_each_encoding(text, encoding):
    text = " ".join(text)  # "ã€µ" in Windows-1252 is also a letter in UTF-8
    assert InputFile("t", text.encode(encoding)).text == text


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\ufeff")))
def test_valid_utf8_is_never_taken_for_anything_else(text):
    assert InputFile("t", text.encode()).text == text


def test_a_second_markdown_table_is_warned_of():
    assert table("a;b\n1,234;5,5").warnings == ()
    (warning,) = table("|a|\n|---|\n|1|\n\n|b|\n|---|\n|2|").warnings
    assert warning.code == "file-several-tables" and "line 5" in warning.text


def digits(most):
    return st.text("0123456789", min_size=1, max_size=most)


@given(digits(7) | st.builds("{}.{}".format, digits(7), digits(6)), st.sampled_from(["ns", "ms", "s", "d"]))
def test_a_unit_gives_the_same_float_from_the_heading_as_from_the_cell(number, unit):
    assert read_quantity(number, Seconds, unit, "") == Seconds.parse(f"{number} {unit}")
