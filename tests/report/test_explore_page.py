"""The what-if page: as a file, and in Chromium and Firefox where they are installed."""

import base64
import html
import json
import os
import re
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote

import pytest
from kit import cli

import mpfl_sim
from mpfl_sim.report.explorer import explorer_page
from mpfl_sim.report.page import write_report
from mpfl_sim.results.text import duration
from mpfl_sim.studies.explore.result import Exploration

ODD = "</script><b>$x$"
SCENARIO = {
    "name": ODD,
    "game": {"kind": "personalized", "players": 3, "dim": 4, "coupling": 1.0},
    "players": {"latency": ["10 ms", "20 ms", "40 ms"], "uplink": "8 Mbit/s", "action_size": "100 kB"},
    "stop": {"epsilon": 1e-5},
    "variants": {"wide": {"players.uplink": "80 Mbit/s"}, ODD: {"players.latency": "2 ms"}},
}
ONE_ROUND = {
    "game": {"kind": "personalized", "players": 2},
    "players": {"latency": "10 ms", "uplink": "8 Mbit/s", "action_size": "100 kB", "step_time": "1 ms"},
    "network": {"transport": "ideal"},
    "stop": {"rounds": 1},
}
RATES = {"b": "2 Mbit/s", "unused": "1 kbit/s"}
GRID = {"scale.latency": [0.1, 1, 10], "scale.bandwidth": [1, 10], "stop.rounds": [2, 500]}
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
)


@pytest.fixture(scope="module")
def explored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explored")
    return mpfl_sim.explore(SCENARIO, folder, grid=GRID), folder / "explore.html"


def winner(result, latency, bandwidth):
    rows = result.results
    rows = rows[(rows["scale.latency"] == latency) & (rows["scale.bandwidth"] == bandwidth)]
    return rows.loc[rows.time_to_epsilon_s.idxmin()]


def test_the_file_stands_alone_and_keeps_text_as_text(explored):
    page = explored[1].read_text(encoding="utf-8")
    markup = re.sub(r"<script\b.*?</script>", "", page, flags=re.S)
    icon, offered = re.findall(r"(?:src|href)=\"([^\"]*)", markup)
    assert icon == "data:," and offered.startswith("data:") and "default-src 'none'" in markup
    assert unquote(offered.partition(",")[2]) == explored[1].with_name("scenario.toml").read_text(encoding="utf-8")
    assert ODD not in page and html.escape(ODD) in markup
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert data["variants"] == ["wide", ODD]
    assert data["points"][-1]["labels"] == ["20 to 400 ms", "80 to 800 Mbit/s", "500"]


def test_report_and_a_notebook_show_the_same_page(explored):
    result, path = explored
    assert cli("report", path.parent).status == 0
    assert path.with_name("report.html").read_bytes() == path.read_bytes()
    assert html.unescape(re.search(r'srcdoc="([^"]*)"', result._repr_html_())[1]) == path.read_text(encoding="utf-8")
    assert "--figures" in cli("report", path.parent, "--figures", "png").err


def data_of(result):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', explorer_page(result))[1])


def test_an_axis_is_sorted_by_size_and_its_points_with_it():
    grid = {"players.latency": ["10 ms", "1 s", "1ms"], "players.uplink": ["unlimited", "8 Mbit/s"]}
    data = data_of(mpfl_sim.explore(ONE_ROUND, grid=grid))
    assert [axis["values"] for axis in data["axes"]] == [["1ms", "10 ms", "1 s"], ["8 Mbit/s", "unlimited"]]
    # Three latencies, a step, and two uploads of 0.1 s or of nothing.
    times = [3 * latency + 0.001 + upload for latency in (0.001, 0.01, 1) for upload in (0.2, 0)]
    assert [point["rows"][0]["seconds"] for point in data["points"]] == pytest.approx(times)
    assert data["points"][data["home"]]["labels"] == ["10 ms", "8 Mbit/s"]


def test_the_bandwidth_covers_every_link_in_use_of_every_variant():
    links = [{"source": "a", "target": site, "latency": "1 ms", "bandwidth": rate} for site, rate in RATES.items()]
    changes = {"server.site": "a", "players.site": "b", "network.links": links}
    scenario = ONE_ROUND | {"variants": {"base": {}, "fast": {"server.uplink": "1 Gbit/s"}}}
    data = data_of(mpfl_sim.explore(scenario, grid={"scale.bandwidth": [0.1]}, overrides=changes))
    assert data["points"][0]["labels"] == ["200 kbit/s to 100 Mbit/s"]


def test_a_released_folder_gets_a_command_that_runs_there(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "data/released/format2/explore", tmp_path / "old"))
    data = data_of(Exploration.load("."))
    row = data["points"][0]["rows"][0]
    assert cli(*shlex.split(row["command"])[1:], "--json").json()["time_to_epsilon_s"] == pytest.approx(row["seconds"])


def chromium(program, driver):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in (*FLAGS, *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    session = webdriver.Chrome(options, webdriver.ChromeService(driver))
    screen = {"width": 390, "height": 740, "deviceScaleFactor": 1, "mobile": False}
    session.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    return session


def firefox(program, driver):
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("network.proxy.type", 0)
    session = webdriver.Firefox(options, webdriver.FirefoxService(driver))
    session.set_window_size(390, 820)  # or as narrow as it goes
    return session


@pytest.fixture(
    scope="module", params=[(chromium, "chromedriver"), (firefox, "geckodriver")], ids=["chromium", "firefox"]
)
def browser(request):
    start, driver = request.param
    program = shutil.which(start.__name__) or shutil.which(f"{start.__name__}-esr")
    if not (program and shutil.which(driver)):
        pytest.skip(f"{start.__name__} and {driver} are not installed")
    with start(program, shutil.which(driver)) as session:
        yield session


@pytest.fixture
def find(browser):
    return lambda selector: browser.find_element("css selector", selector)


def visit(browser, address):
    browser.get("about:blank")
    browser.get(address)


def test_in_a_browser(explored, browser, find):
    from selenium.webdriver import Keys

    result, path = explored

    def shows(latency, bandwidth):
        row = winner(result, latency, bandwidth)
        assert f'"{row.variant}" with τ = {row.local_steps}' in find("h1").text
        assert duration(row.time_to_epsilon_s) in find("h1").text
        assert (find("#command").text, find("#ranking tbody th").text) == (row.command, row.variant)

    def copied(what):
        find(f"[data-copies={what}]").click()
        assert find(f"[data-copies={what}]").text == "Copied"
        return browser.execute_script("return getSelection().toString()")

    visit(browser, path.as_uri())
    assert find("h1").text == "No variant reaches ε = 1e-5 here." and "stop.rounds" in find("#notes").text

    for axis in (0, 2):
        find(f"#axis-{axis}").send_keys(Keys.RIGHT)
    shows(10, 1)
    assert find(".control b").text == "20 to 400 ms" and find("#badge").text == "Estimate"
    assert winner(result, 10, 1).variant == ODD and ODD in find("#map").text and ODD in find("#curve").text
    assert copied("command") == winner(result, 10, 1).command

    find("#map .cell").click()  # the top left one
    shows(0.1, 10)
    find("#map").send_keys(Keys.RIGHT, Keys.DOWN)
    shows(1, 1)
    find("#up").send_keys(Keys.DOWN)
    assert "Rounds" in find("#map").text and "misses ε" in find("#map").text

    drawn = find("#map").text
    visit(browser, copied("link"))
    shows(1, 1)
    assert find("#map").text == drawn

    if browser.name == "chrome":  # only its driver keeps logs
        events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
        asked = {one["params"]["request"]["url"] for one in events if one["method"] == "Network.requestWillBeSent"}
        assert {url for url in asked if not url.startswith("data:")} == {path.as_uri()}
        assert browser.get_log("browser") == []


def test_an_address_opens_its_point_or_says_that_it_cannot(explored, browser, find):
    for asked, factor, notice in [
        ("scale.latency=10.0", "× 10", ""),
        ("scale.latency=1e-1&stop.rounds=5e+2", "× 0.1", ""),
        ("scale.latency=2", "× 1", "scale.latency = 2, which was not computed. The page opened at 1 instead."),
        ("scale.latency=10&<i>seed=3", "× 10", "<i>seed, which is no axis"),
    ]:
        browser.get(f"{explored[1].as_uri()}#{asked}")
        browser.execute_async_script("requestAnimationFrame(arguments[0])")
        assert find(".control .value > span").text == factor
        assert notice in find("#address").text and find("#address").is_displayed() == bool(notice)
    spellings = "return ['0.1 s', '100ms', '\"100 ms\"', '100'].map((text) => find(arguments[0], text))"
    assert browser.execute_script(spellings, {"values": ["1 ms", "100 ms"], "ordered": True}) == [1, 1, 1, -1]


def test_no_point_moves_a_control_and_none_waits_for_the_address(explored, browser):
    visit(browser, explored[1].as_uri())
    places, answers, changes = browser.execute_async_script("""
        let changes = 0;
        history.replaceState = () => changes++;
        const all = (selector) => [...document.querySelectorAll(selector)];
        const seen = [0, 1, 2].flatMap((x) => [0, 1].flatMap((y) => [0, 1].map((z) => {
          all("input").forEach((slider, k) => {
            slider.value = [x, y, z][k];
            slider.dispatchEvent(new Event("input"));
          });
          const boxes = all("input, select, .cell").map((own) => own.getBoundingClientRect());
          return [JSON.stringify(boxes), all("h1")[0].textContent];
        })));
        setTimeout(() => arguments[0]([seen.map((own) => own[0]), seen.map((own) => own[1]), changes]), 20);
    """)
    assert len(set(places)) == 1 and changes == 1
    assert answers == [point["answer"] for point in data_of(explored[0])["points"]]


def test_on_a_phone_letters_are_legible_and_amounts_whole(explored, browser, tmp_path):
    mpfl_sim.sweep(ONE_ROUND, tmp_path, grid={"players.latency": ["36.4 min", "2 h"]})
    for page in (write_report(tmp_path)[0], explored[1]):
        visit(browser, f"{page.as_uri()}#stop.rounds=500")
        spare, least, lines, images = browser.execute_script("""
            const all = (selector) => [...document.querySelectorAll(selector)];
            return [
              document.documentElement.clientWidth - document.documentElement.scrollWidth,
              Math.min(...all("main *").map((own) => parseFloat(getComputedStyle(own).fontSize))),
              all(".whole").map((own) => [own.textContent, own.getClientRects().length]),
              all("img").map((own) => [own.src, own.width / own.naturalWidth]),
            ];
        """)
        assert spare >= 0 and least >= 11 and max(count for _, count in lines) == 1
        assert page == explored[1] or (["1 h 49 min", 1] in lines and images)  # three latencies of 36.4 min
        for address, scale in images:
            sizes = re.findall(r"font(?:-size)?: ([\d.]+)px", base64.b64decode(address.partition(",")[2]).decode())
            assert min(map(float, sizes)) * 96 / 72 * scale >= 10.9
