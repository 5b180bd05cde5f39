import base64
import json
import re
import shutil
import xml.etree.ElementTree as ET
from dataclasses import replace
from html.parser import HTMLParser

import pytest

import mpfl_sim
from mpfl_sim import Result, Sweep, figures, load, simulate
from mpfl_sim.cli import main
from mpfl_sim.report.contents import KINDS

NAME = "<script>alert(1)</script> $x_ [/bold]"
TAU = "algorithm.local_steps"
ROBOTS = {
    "name": NAME,
    "game": {"kind": "robots"},
    "players": {"latency": "10 ms", "name": [NAME, "b", "c", "d", "e"]},
    "stop": {"epsilon": 1e-6, "rounds": 60},
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.pieces = [], []
        self.feed(re.sub(r'<span class="whole">(.*?)</span>', r"\1", html))
        self.text = " ".join(text for _, text in self.pieces)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if data.strip():
            self.pieces.append((self.elements[-1][0], data.strip()))

    def inside(self, tag):
        return [text for owner, text in self.pieces if owner == tag]

    @property
    def images(self):
        return [attributes for tag, attributes in self.elements if tag == "img"]


def report(result, folder, *flags):
    """Whatever the result, its page leads with the answer, runs nothing and fetches nothing."""
    result.save(folder)
    assert main(["report", str(folder), *flags]) == 0
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert page.inside("h1") == result.describe()[:1]
    assert page.inside("h2")[-4:] == ["Figures", "Tables", "Assumptions", "Resolved scenario"]
    assert page.inside("li")[: len(result.warnings)] == result.warnings
    assert "script" not in {tag for tag, _ in page.elements}
    addresses = [own[key] for _, own in page.elements for key in ("src", "href") if key in own]
    assert all(address.startswith(("data:", "#")) for address in addresses)
    assert not any(word in page.inside("style")[0] for word in ("url(", "@import"))
    for image in page.images:
        svg = ET.fromstring(base64.b64decode(image["src"].partition(",")[2]))
        assert image["alt"]
        assert svg.find(".//{*}script") is None
    return page


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    simulate(ROBOTS).save(folder := tmp_path_factory.mktemp("run"))
    return folder


def test_a_runs_report_and_its_figure_files(saved_run, tmp_path, capsys):
    result = Result.load(saved_run)
    page = report(result, tmp_path, "--figures", "pdf")
    assert str(tmp_path / "report.html") in capsys.readouterr().out
    assert page.inside("dd") == ["94 ms", "4", "840 B"]  # 10 + 4 × 21 ms, and 40 + 4 × 200 B
    assert NAME in page.inside("td")
    assert NAME in page.inside("title")[0]
    assert any(line.startswith("Time went to") and "critical path" in line for line in page.inside("li"))
    assert page.inside("pre") == [result.scenario.text.strip()]
    assert result.assumptions[0] in page.inside("li")
    files = list((tmp_path / "report-figures").iterdir())
    assert len(files) == len(page.images) == 6
    assert {file.read_bytes()[:4] for file in files} == {b"%PDF"}


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"algorithm.step_size": 1e6, TAU: 500}, "diverged", "unstable"),
        ({"events": [{"kind": "offline", "player": 2, "at": "0 s"}]}, "stalled", "offline for good"),
        ({"algorithm.kind": "fedavg", "players.latency": 0, "players.step_time": 0}, "reached", "own target"),
    ],
)
def test_an_unusual_run_renders_and_says_so(changes, status, words, tmp_path):
    page = report(simulate(load(ROBOTS, changes)), tmp_path)
    assert page.inside("span")[0] == status
    assert words in page.text
    assert len(page.images) + page.text.count("Not drawn") == 6


def test_warnings_come_straight_after_the_answer(saved_run, tmp_path, blank_figures):
    result = Result.load(saved_run)
    assert "Warnings" not in Page(result._repr_html_()).text
    warned = replace(result, summary=result.summary | {"warnings": [NAME, "Second."]})
    words = [text for _, text in report(warned, tmp_path).pieces]
    after = words.index(result.describe()[0]) + 1
    assert words[after : after + 4] == ["Warnings", NAME, "Second.", "Time to ε"]
    assert Page(warned._repr_html_()).pieces[1][1] == f"Warning: {NAME}"


def test_links_and_sentences_name_their_players():
    changes = {"players.uplink": ["8 kbit/s", "8 kbit/s"] + ["1 Mbit/s"] * 3, "players.name": list("abcde")}
    contents = KINDS["run"][1](simulate(load(ROBOTS, changes)))
    assert [row[0] for row in contents.tables[1].rows[:2]] == ["a uplink", "b uplink"]
    assert "without player 0 (a), about as slow. Busiest link: b uplink" in " ".join(contents.sentences)


def test_an_interrupted_run_says_so(tmp_path, blank_figures):
    result = simulate(load(ROBOTS, {"stop.rounds": 1}))
    page = report(replace(result, summary=result.summary | {"interrupted": True}), tmp_path)
    assert page.inside("span")[0] == "interrupted"


@pytest.mark.parametrize("finished", [0, 3])
def test_a_partly_finished_sweep_says_so(finished, tmp_path):
    whole = mpfl_sim.sweep(ROBOTS | {"variants": {NAME: {}, "other": {}}}, grid={TAU: [1, 2, 4]}, jobs=1)
    results = whole.results.astype(object)
    results.loc[finished:, results.columns.difference(whole.summary["keys"])] = None
    results.loc[finished:, "outcome"] = ["failed"] + ["pending"] * (5 - finished)
    counts = {"finished": finished, "failed": 1, "outcomes": results["outcome"].value_counts().to_dict()}
    best = whole.summary["best"] if finished else None
    page = report(Sweep(whole.summary | counts | {"best": best, "close_to_best": 0}, whole.scenario, results), tmp_path)
    assert page.inside("span")[0] == "partly finished"
    assert {NAME, "failed", "pending"} <= set(page.inside("td"))
    assert len(page.images) == 3


def test_a_comparisons_report(tmp_path):
    variants = {NAME: {}, "near": {"players.latency": "1 ms"}, "wild": {"algorithm.step_size": 1.0}}
    page = report(mpfl_sim.compare(ROBOTS | {"variants": variants}), tmp_path)
    assert {NAME, "94 ms", "13 ms", "7.23×", "diverged"} <= set(page.inside("td"))
    assert len(page.images) == 4


def test_a_tunings_report(tmp_path):
    result = mpfl_sim.tune(ROBOTS)
    page = report(result, tmp_path)
    assert page.inside("dd")[0] == str(result.best["local_steps"])
    assert page.inside("summary") == ["scenario.toml", "best.toml"]
    assert len(page.images) == 5


def test_a_notebook_gets_the_answer_a_figure_and_a_table(saved_run):
    result = Result.load(saved_run)
    page = Page(result._repr_html_())
    assert page.inside("strong") == result.describe()[:1]
    assert len(page.images) == 1
    assert NAME in page.inside("td")
    assert not {"script", "style", "html"} & {tag for tag, _ in page.elements}


def edit_summary(folder, **changes):
    summary = json.loads((folder / "summary.json").read_text()) | changes
    (folder / "summary.json").write_text(json.dumps(summary))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no summary.json"),
        (lambda folder: (folder / "summary.json").write_text("[1]"), "not a summary"),
        (lambda folder: (folder / "summary.json").write_text('{"format": 1, "command": "run"}'), "damaged"),
        (lambda folder: edit_summary(folder, command="check"), "has no report"),
        (lambda folder: edit_summary(folder, format=99), "newer"),
        (lambda folder: (folder / "players.csv").unlink(), "players.csv"),
        (lambda folder: (folder / "history.csv").write_text("trial,round\n0,zero\n"), "damaged"),
    ],
)
def test_a_missing_foreign_or_damaged_folder_is_bad_input(saved_run, tmp_path, capsys, damage, message):
    damage(folder := shutil.copytree(saved_run, tmp_path / "copy"))
    assert main(["report", str(folder)]) == 2
    assert message in capsys.readouterr().err
    assert not (folder / "report.html").exists()


@pytest.mark.parametrize(("share", "period"), [(0.25, "up to ε"), (float("nan"), "over the whole run")])
def test_the_accounts_end_at_epsilon_where_it_was_reached(saved_run, share, period):
    result = Result.load(saved_run)
    players, links = result.players.copy(), result.links.copy()
    for state in ("compute", "send", "receive", "wait"):
        players[f"{state}_to_epsilon_s"] = share * players[f"{state}_s"]
    for table, columns in ((players, ("bytes_up", "bytes_down", "last_share")), (links, ("bytes", "utilisation"))):
        for column in columns:
            table[f"{column}_to_epsilon"] = share * table[column]
    result, drawn = replace(result, players=players, links=links), 0.25 if share == 0.25 else 1
    split, network = figures.time_split(result), figures.network(result)
    assert period in split.caption and period in network.caption
    # The run takes 94 ms, in which the server sends 4 × 160 B.
    assert split.axes[0].get_xlim()[1] == pytest.approx(94 * drawn)
    assert max(bar.get_width() for bar in network.axes[1].patches) == 640 * drawn
    spent, carried = KINDS["run"][1](result).tables
    assert period in spent.title and period in carried.title
    assert (spent.rows[0][1], carried.rows[0][1]) == (f"{4 * drawn:g} ms", f"{640 * drawn:g} B")


def test_headings_name_the_accuracy_that_is_the_target(tmp_path):
    (tmp_path / "rows.csv").write_text("x,target\n" + "-1,no\n-2,no\n1,yes\n2,yes\n" * 10)
    game = {"kind": "data", "file": str(tmp_path / "rows.csv"), "players": 2, "split": "even"}
    result = simulate({"game": game, "stop": {"error": "test-error", "epsilon": 0.05}})
    page = report(result, tmp_path / "run")
    assert "Rounds to 95% accuracy" in page.text and "Players, up to 95% accuracy" in page.text
