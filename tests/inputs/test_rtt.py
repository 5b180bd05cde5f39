import pytest
from pytest import approx

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.files import InputFile
from mpfl_sim.inputs.naming import NamesColumns
from mpfl_sim.inputs.rtt import read_rtt_matrix


def read(text, **naming):
    return read_rtt_matrix(InputFile("rtt", text.encode()), NamesColumns.parse(naming).naming)


@pytest.mark.parametrize(
    "text",
    [
        "Source,Paris,New York\nParis,,75.5\nNew York,76,2\n",
        "\ufeff;Paris;New York\r\nParis;-;75,5\r\n;;\r\nNew York;76;2\r\n",
        "Round trips, May\nMade by,us\n\nfrom, NEW  YORK ,paris\nParis,75.5\nNew York,2,76\nSource: ours\n",
        'Paris "New York"\nParis 0 75.5\n"New York" 76 2\n',
        "RTT (s),Paris,New York,Remarks\nParis,,0.0755,fine\nNew York,76 ms,0.002\nTotal,1,1\n",
        "Pings in us-east and in us west\n,Paris,New York\nParis,,75.5\nNew York,76,2\n",
        "# RTT (s)\n,Paris,New York\nParis,,0.0755\nNew York,0.076,0.002\n",
        "RTT / s,Paris,New York\nParis,,0.0755\nNew York,0.076,0.002\n",
        "# from,Paris (s),New York (us)\nParis,,75500\nNew York,0.076,2000\n",
        "Paris,New York,to\n,75.5,Paris\n76,2,New York\n",
        ",,Paris,New York\n,Paris,,75.5\n,New York,76,2\n",
        "From;To;RTT (us)\nParis;New York;75500\nNew York;Paris;76000\nNew York;New York;2000\n",
        "Paris,New York,75.5\nNew York,Paris,76\nNew York,New York,2\n",
        '{"data": {"Paris": {"New York": 75.5, "Paris": null}, "New York": {"Paris": 76, "New York": 2}}}',
    ],
)
def test_one_way_is_half_of_the_cell(text):
    matrix = read(text)
    assert matrix.sites == ("Paris", "New York")
    assert [matrix.one_way_s(a, b) for a in matrix.sites for b in matrix.sites] == [0, 0.03775, 0.038, 0.001]


def test_sites_may_be_numbers():
    assert read("- 0 1\n0 - 10\n1 12 -\n").one_way_s("1", "0") == 0.006
    assert read("from,a,b\n7,1,2\n8,3,4\n9,5,6\n").one_way_s("8", "b") == 0.002
    assert read(",0,1\n0,0,10\n1,12,0\n").one_way_s("1", "0") == 0.006


def test_rows_and_columns_may_name_different_sites():
    assert read("Our pings\nlab,eu,us\nParis,10,80\n").one_way_s("Paris", "us") == 0.04


@pytest.mark.parametrize(("cell", "cause"), [("", "blank"), ("n/a", "blank"), ("-1", "failed"), ("0", "no data")])
def test_a_cell_without_data_is_an_error_only_when_needed(cell, cause):
    matrix = read(f",a,b\na,,{cell}\nb,10,\n")
    assert matrix.one_way_s("b", "a") == 0.005
    with pytest.raises(InputError, match=f'rtt: row "a", column "b": .*{cause}.*other direction has 10 ms'):
        matrix.one_way_s("a", "b")


def test_an_unknown_site_gets_the_nearest_names():
    with pytest.raises(InputError, match='Did you mean "Paris"'):
        read(",Paris,Rome\nParis,,20\n").site("Pari")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,10,20\n10,0,30\n", "no row names the sites"),
        ("from,to,avg\na,b,1\n", "Set columns"),
        ("u,v,w\na,b,1\nb,a,1\n", "list of pairs.*columns"),
        (",a,b\na,,1\na,1,\n", 'line 3: "a" appears twice'),
        (",a,b\na,,soon\nb,1,\n", 'line 2, column "b": .*not a time'),
        (",a,b\na,,1,5\nb,2,\n", "line 2: .*decimal points"),
        (",a,b\na,,\nb,,\n", "no times"),
        ("One-way latency (ms),a,b\na,,1\n", "one-way times"),
        ("Distance (km),a,b\na,,1\n", "not a time"),
        ("Bandwidth (Mbit/s),a,b\na,,1\n", "not a time"),
        ('{"data": [1]}', "no row names the sites"),
        ("link,rtt_ms\nOslo-Lima,220\nOslo-Perth,310\n", "source and target"),
        ('{"a": {"b": 1, "b": 2}}', "given twice"),
        ('{"a": {"b": true}}', "not a time"),
    ],
)
def test_a_broken_matrix_names_the_cause(text, message):
    with pytest.raises(InputError, match=f"rtt: .*{message}"):
        read(text)


def test_published_matrices_load_unedited(reference):
    azure = read_rtt_matrix(InputFile.read(reference / "networks" / "azure_latency.csv"))
    assert azure.one_way_s("East US", "West Europe") == approx(0.083 / 2)
    assert azure.one_way_s("westeurope", "eastus") == approx(0.085 / 2)
    assert len(azure.round_trips_s) == 50 * 50 - 150
    aws = read_rtt_matrix(InputFile.read(reference / "networks" / "cloudping_p50.json"))
    assert aws.one_way_s("us-east-1", "eu-west-1") == approx(0.069622 / 2)
    assert aws.one_way_s("us-east-1", "us-east-1") > 0


@pytest.mark.parametrize(
    "text",
    [
        "0 60 20\n60 0 90\n20 90 0\n",
        "- 60 20\n60 - 90\n20 90 -\n",
        ",60,20\n80,,90\n20,90,\n",
        "0,1,2\n0,60,20\n60,0,90\n20,90,0\n",
        "a,b,c\n0,60,20\n60,0,90\n20,90,0\n",
        "Times in seconds\n0 .06 .02\n.06 0 .09\n.02 .09 0\n",
        "[[0, 60, 20], [60, 0, 90], [20, 90, 0]]",
    ],
)
def test_a_bare_square_numbers_its_sites(text):
    matrix = read(text)
    assert (matrix.one_way_s("0", "1"), matrix.one_way_s("2", "1"), matrix.warnings) == (0.03, 0.045, ())


@pytest.mark.parametrize(
    ("text", "naming", "one_way", "warning"),
    [
        ("src,dst,rtt\na,b,300\na,b,80\na,b,78\na,b,\n", {}, 0.04, ""),
        ("src,dst,rtt\nb,a,80\nb,a,0\n", {}, 0.04, "file-zero-time"),
        ("src,dst,rtt_min,rtt_max\na,b,80,90\n", {"columns": {"rtt": "rtt_min"}}, 0.04, ""),
        ("src,dst,latency_ms\na,b,80\n", {}, 0.08, "file-one-way"),
        ("src,dst,latency\na,b,.08\n", {"columns": {"rtt": "latency"}, "units": {"rtt": "s"}}, 0.04, ""),
        ("src,dst,rtt\na,b,80\nA.,b,80\n", {}, 0.04, "file-site-spellings"),
    ],
)
def test_pairs(text, naming, one_way, warning):
    matrix = read(text, **naming)
    assert matrix.one_way_s("a", "b") == matrix.one_way_s("b", "a") == one_way
    assert [note.code for note in matrix.warnings] == ([warning] if warning else [])
    assert all("columns = { rtt" in note.text for note in matrix.warnings if note.code == "file-one-way")
