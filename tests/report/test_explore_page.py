"""The what-if page: as a file, and in Chromium where that is installed."""

import html
import json
import os
import re
import shutil

import pytest
from kit import cli

import mpfl_sim
from mpfl_sim.results.text import duration

ODD = "</script><b>$x$"
SCENARIO = {
    "name": ODD,
    "game": {"kind": "personalized", "players": 3, "dim": 4, "coupling": 1.0},
    "players": {"latency": ["10 ms", "20 ms", "40 ms"], "uplink": "8 Mbit/s", "action_size": "100 kB"},
    "stop": {"epsilon": 1e-5},
    "variants": {"wide": {"players.uplink": "80 Mbit/s"}, ODD: {"players.latency": "2 ms"}},
}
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
    assert re.findall(r"(?:src|href)=\"([^\"]*)", markup) == ["data:,"] and "default-src 'none'" in markup
    assert ODD not in page and html.escape(ODD) in markup
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert data["variants"] == ["wide", ODD]
    assert data["points"][-1]["labels"] == ["100 to 400 ms", "800 Mbit/s", "500"]


def test_report_and_a_notebook_show_the_same_page(explored):
    result, path = explored
    assert cli("report", path.parent).status == 0
    assert path.with_name("report.html").read_bytes() == path.read_bytes()
    assert html.unescape(re.search(r'srcdoc="([^"]*)"', result._repr_html_())[1]) == path.read_text(encoding="utf-8")
    assert "--figures" in cli("report", path.parent, "--figures", "png").err


@pytest.fixture
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not installed")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in (*FLAGS, *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


def test_in_a_browser(explored, browser):
    from selenium.webdriver import ActionChains, Keys

    result, path = explored

    def find(selector):
        return browser.find_element("css selector", selector)

    def shows(latency, bandwidth):
        row = winner(result, latency, bandwidth)
        assert f'"{row.variant}" with τ = {row.local_steps}' in find("h1").text
        assert duration(row.time_to_epsilon_s) in find("h1").text
        assert (find("#command").text, find("#ranking tbody th").text) == (row.command, row.variant)

    def press(*keys):
        ActionChains(browser).send_keys(*keys).perform()

    screen = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(path.as_uri())
    assert find("h1").text == "No variant reaches ε = 1e-5 here." and "stop.rounds" in find("#notes").text

    press(Keys.TAB, Keys.RIGHT, Keys.TAB, Keys.TAB, Keys.RIGHT)
    shows(10, 1)
    assert find(".control b").text == "100 to 400 ms" and find("#badge").text == "Estimate"
    assert winner(result, 10, 1).variant == ODD and ODD[:9] in find("#map").text and ODD in find("#curve").text
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    find("#copy").click()
    assert browser.execute_script("return getSelection().toString()") == winner(result, 10, 1).command

    # The middle of the top left cell, of three by two.
    cells = find("#map .nsewdrag")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", cells)
    corner = -cells.rect["width"] / 3, -cells.rect["height"] / 4
    ActionChains(browser).move_to_element_with_offset(cells, *corner).pause(0.1).click().perform()
    shows(0.1, 10)
    find("#map").send_keys(Keys.RIGHT, Keys.DOWN)
    shows(1, 1)
    find("#up").send_keys(Keys.DOWN)
    assert "stop.rounds" in find("#map").text and "misses ε" in find("#map").text

    link, drawn = browser.current_url, find("#map").text
    browser.get("about:blank")
    browser.get(link)
    shows(1, 1)
    assert find("#map").text == drawn

    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    asked = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in asked if not url.startswith("data:")} == {path.as_uri()}
    assert browser.get_log("browser") == []
