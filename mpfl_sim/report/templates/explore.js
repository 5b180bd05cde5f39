// It chooses among the points that Python wrote. Users' text goes in as textContent, or through plain() for Plotly.
"use strict";
const $ = (id) => document.getElementById(id);
const { axes, variants, brief, points, home, searched, title, units, whole } = JSON.parse($("data").textContent);
// Okabe and Ito's colours. A name or a shape always says the same.
const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6b7480"];
const SHAPES = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross"];
const INK = "#22272e";
const FONT = { family: getComputedStyle(document.body).fontFamily, size: 12, color: INK };
const CONFIG = { displayModeBar: false, typesetMath: false, doubleClick: false };

const colour = (variant) => COLOURS[variant % COLOURS.length];
const tint = (hex, share) => `rgb(${[1, 3, 5].map((at) => Math.round(255 - share * (255 - parseInt(hex.substr(at, 2), 16))))})`;
const plain = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const stride = (axis) => axes.slice(axis + 1).reduce((size, later) => size * later.values.length, 1);
const place = (number, axis) => Math.floor(number / stride(axis)) % axes[axis].values.length;
const moved = (number, axis, to) => (axis < 0 ? number : number + (to - place(number, axis)) * stride(axis));
const prose = (text) => text.split(new RegExp(whole)).map((part, k) => (k % 2 ? make("span", "", { className: "whole", textContent: part }) : part));
const say = (element, text) => (element.replaceChildren(...prose(text)), element);
const make = (tag, text = "", more = {}) => Object.assign(say(document.createElement(tag), text), more);
const ADDRESS_EVERY_MS = 350; // Safari refuses over 100 changes of the address in 30 s

let chosen, across, up; // a point's number, and the map's two axes. With one axis, `up` is −1.
let addressedAt = -Infinity, addressTimer;

// 3.0 is 3, and "0.1 s" is "100ms". An address turns the + of an exponent into a space.
function size(text) {
  const [, number, unit] = text.replace(/\s/g, "").match(/^([\d.]+(?:e[-+]?\d+)?)(.*)$/i) ?? [];
  return number * units[unit];
}

function find(axis, asked) {
  const text = asked.trim().replace(/^(["'])(.*)\1$/, "$2"), spelt = [asked, text].map((form) => axis.values.indexOf(form)).find((at) => at >= 0);
  return spelt ?? axis.values.findIndex((value) => axis.ordered && Math.abs(size(value) - size(text)) <= 1e-12 * size(value));
}

function readAddress() {
  clearTimeout(addressTimer);
  const given = new URLSearchParams(location.hash.slice(1)), lacking = [];
  const number = (key) => axes.findIndex((axis) => axis.key === key);
  chosen = home;
  for (const [key, text] of given) {
    const k = number(key), at = k < 0 ? -1 : find(axes[k], text);
    if (at >= 0) chosen = moved(chosen, k, at);
    else if (k >= 0) lacking.push(`The link asks for ${key} = ${text}, which was not computed. The page opened at ${axes[k].values[place(chosen, k)]} instead.`);
    else if (!["across", "up"].includes(key)) lacking.push(`The link sets ${key}, which is no axis of this page, and was ignored.`);
    else if (number(text) < 0) lacking.push(`The link's map has ${text}, which is no axis of this page.`);
  }
  say($("address"), lacking.join(" ")).hidden = !lacking.length;
  [across, up = -1] = new Set([number(given.get("across")), number(given.get("up")), ...axes.keys()].filter((k) => k >= 0));
  draw();
}

function link() {
  const given = new URLSearchParams(axes.map((axis, k) => [axis.key, axis.values[place(chosen, k)]]));
  if (up >= 0) {
    given.set("across", axes[across].key);
    given.set("up", axes[up].key);
  }
  return `${location.href.split("#")[0]}#${given}`;
}

function choose(number) {
  chosen = number;
  document.body.style.minHeight = `${scrollY + innerHeight}px`; // a page that shrank would scroll
  draw();
  clearTimeout(addressTimer);
  if ($("share").hidden) return;
  addressTimer = setTimeout(() => {
    addressedAt = performance.now();
    history.replaceState(null, "", link());
  }, Math.max(addressedAt + ADDRESS_EVERY_MS - performance.now(), 0));
}

function draw() {
  const point = points[chosen], best = point.rows[point.leader];
  say($("answer"), point.answer);
  say($("caution"), point.caution);
  $("badge").textContent = best.ranked ? (best.estimate ? "Estimate" : "Simulated") : best.time;
  $("badge").className = `status ${best.ranked ? (best.estimate ? "" : "good") : "bad"}`;
  $("badge").hidden = false;
  for (const field of document.querySelectorAll("[data-field]")) {
    const text = best.ranked && best[field.dataset.field];
    say(field, text ? (field.dataset.before ?? "") + text : field.matches(".aside") ? "" : "–");
  }
  $("notes").replaceChildren(...best.notes.map((text) => make("li", text)));
  $("notes").hidden = !best.notes.length;
  $("command").replaceChildren(...best.command.split(/ (?=--)/).flatMap((flag) => [" ", make("span", "", { textContent: flag })]).slice(1));
  $("reproduce").hidden = !best.command;
  $("link").textContent = link();
  for (const button of document.querySelectorAll("[data-copies]")) button.textContent = `Copy ${button.dataset.copies}`;
  axes.forEach((axis, k) => {
    const control = $(`axis-${k}`), factor = axis.factor ? `× ${axis.values[place(chosen, k)]}` : "";
    control.value = place(chosen, k);
    if (!axis.ordered) return;
    control.setAttribute("aria-valuetext", `${point.labels[k]} ${factor}`.trim());
    control.parentNode.querySelector("b").textContent = point.labels[k];
    control.parentNode.querySelector("span").textContent = factor;
  });
  [$("across").value, $("up").value] = [across, up];
  drawRanking(point);
  drawMap();
  if (searched) drawCurve(point);
}

function drawRanking(point) {
  const longest = Math.max(...point.rows.map((row) => row.seconds ?? 0));
  const bodies = point.order.map((k) => {
    const row = point.rows[k], body = make("tbody"), time = make("td", row.ranked_time ?? row.time), bar = make("div", "", { className: "bar" });
    Object.assign(bar.style, { width: `${(100 * row.seconds) / (longest || 1)}%`, background: colour(k) });
    time.append(bar);
    const figures = [row.steps, row.bytes, searched ? row.saving : row.error].map((text) => make("td", text ?? "–", { className: "number" }));
    body.insertRow().append(make("th", variants[k], { scope: "row" }), time, ...figures);
    for (const text of row.notes) body.insertRow().append(make("td", text, { className: "note", colSpan: 5 }));
    return body;
  });
  $("ranking").replaceChildren($("ranking").tHead, ...bodies);
}

function box(className, ...lines) {
  const element = make("div", "", { className });
  element.append(...lines.filter(Boolean).map((line) => (line.nodeType ? line : make("div", line))));
  return element;
}

function drawMap() {
  const columns = [...axes[across].values.keys()], lines = up < 0 ? [0] : [...axes[up].values.keys()].reverse();
  const numbers = lines.map((y) => columns.map((x) => moved(moved(chosen, across, x), up, y)));
  const bestAt = (number) => points[number].rows[points[number].leader], log = (best) => Math.log(best.seconds || 1e-9);
  const logs = numbers.flat().map(bestAt).filter((best) => best.ranked).map(log);
  const least = Math.min(...logs), span = Math.max(Math.max(...logs) - least, 1);
  const tick = (k, at, side) =>
    axes[k].factor ? box(side, points[moved(chosen, k, at)].labels[k], `× ${axes[k].values[at]}`) : box(side, axes[k].brief[at]);
  const cell = (number) => {
    const point = points[number], best = bestAt(number);
    const name = best.ranked && variants.length > 1 && (point.tied ? "=\xa0" : "") + brief[point.leader];
    const element = box(number === chosen ? "cell chosen" : "cell", name, make("b", best.brief + (best.warned ? " !" : "")), best.tau && `τ = ${best.steps}`);
    element.style.background = best.ranked ? tint(colour(point.leader), 0.12 + (0.41 * (log(best) - least)) / span) : "#eceef1";
    return Object.assign(element, { title: point.answer, onclick: () => choose(number) });
  };
  Object.assign($("map").style, {
    gridTemplateColumns: `${up < 0 ? 0 : 5.6}em repeat(${columns.length}, minmax(6.2em, 1fr))`,
    gridTemplateRows: `auto repeat(${lines.length}, 6.2em)`,
  });
  $("map").replaceChildren(
    box("title up", axes[up]?.title),
    ...lines.flatMap((y, line) => [up < 0 ? box("up") : tick(up, y, "up"), ...numbers[line].map(cell)]),
    box("up"), ...columns.map((x) => tick(across, x, "across")), box("title", axes[across].title),
  );
}

function drawCurve(point) {
  const slowest = Math.max(0, ...point.rows.flatMap((row) => row.curve.map((item) => item[1])));
  const [unit, size] = [["days", 86400], ["h", 3600], ["min", 60], ["s", 1]].find((pair) => slowest >= 3 * pair[1]) ?? ["ms", 1e-3];
  const lines = point.rows.map((row, k) => ({
    name: plain(brief[k]), x: row.curve.map((item) => item[0]), y: row.curve.map((item) => item[1] / size),
    text: row.curve.map((item) => item[2]), hoverinfo: variants.length > 1 ? "text+name" : "text", mode: "lines+markers",
    line: { color: colour(k), width: k === point.leader ? 3 : 1.5 }, marker: { symbol: SHAPES[k % SHAPES.length], size: 7 },
  }));
  const used = point.rows.filter((row) => row.tau);
  const rings = {
    x: used.map((row) => row.tau), y: used.map((row) => row.seconds / size), mode: "markers", hoverinfo: "skip",
    marker: { symbol: "circle-open", size: 15, color: INK }, showlegend: false,
  };
  const axis = (text) => ({
    title: { text, standoff: 8 }, visible: slowest > 0, automargin: true, fixedrange: true, gridcolor: "#eceef1", zeroline: false,
  });
  const spread = slowest / size / Math.min(...lines.flatMap((line) => line.y));
  const scale = spread > 20 ? { type: "log", dtick: "D2", minorloglabels: "complete" } : { type: "linear", rangemode: "tozero" };
  $("curve").ariaLabel = `Time against local steps. ${point.rows[point.leader].curve.map((item) => item[2]).join(". ")}`;
  Plotly.react("curve", [...lines, rings], {
    width: $("curve").clientWidth, height: slowest ? 380 : 120, margin: { l: 4, r: 10, t: 10, b: 4 }, font: FONT, dragmode: false,
    xaxis: { ...axis("Local steps between two exchanges, τ"), type: "log", tickvals: [...Array(18).keys()].map((k) => 2 ** k), tickformat: ",d" },
    yaxis: { ...axis(`${title} (${unit})`), ...scale },
    hoverlabel: { namelength: -1 }, showlegend: variants.length > 1, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    annotations: slowest ? [] : [{ text: "No τ has a time here.", xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false }],
  }, CONFIG);
}

$("share").hidden = location.protocol === "about:"; // a notebook's frame has no address
readAddress();
addEventListener("hashchange", readAddress);
addEventListener("resize", () => searched && drawCurve(points[chosen]));
axes.forEach((_, k) => $(`axis-${k}`).addEventListener("input", (event) => choose(moved(chosen, k, +event.target.value))));
for (const id of ["across", "up"]) {
  $(id).addEventListener("input", () => {
    const [x, y] = [+$("across").value, +$("up").value];
    [across, up] = x === y ? [up, across] : [x, y];
    choose(chosen);
  });
}
$("map").addEventListener("keydown", (event) => {
  const [axis, by] = { ArrowLeft: [across, -1], ArrowRight: [across, 1], ArrowDown: [up, -1], ArrowUp: [up, 1] }[event.key] ?? [-1];
  if (axis < 0 || event.altKey || event.metaKey) return;
  event.preventDefault();
  choose(moved(chosen, axis, Math.min(Math.max(place(chosen, axis) + by, 0), axes[axis].values.length - 1)));
});
for (const button of document.querySelectorAll("[data-copies]")) {
  button.addEventListener("click", () => {
    getSelection().selectAllChildren($(button.dataset.copies));
    if (document.execCommand("copy")) button.textContent = "Copied"; // the clipboard API is not open to a notebook's frame
  });
}
