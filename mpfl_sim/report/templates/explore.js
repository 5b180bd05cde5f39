// It chooses among the points that Python wrote. Users' text goes in as textContent, or through plain() for Plotly.
"use strict";
const $ = (id) => document.getElementById(id);
const { axes, variants, points, home, searched, title } = JSON.parse($("data").textContent);
// Okabe and Ito's colours. A name or a shape always says the same.
const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6b7480"];
const SHAPES = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross"];
const INK = "#22272e";
const FONT = { family: getComputedStyle(document.body).fontFamily, size: 12, color: INK };
const CONFIG = { displayModeBar: false, typesetMath: false, doubleClick: false };

const colour = (variant) => COLOURS[variant % COLOURS.length];
const tint = (hex, share) => `rgb(${[1, 3, 5].map((at) => Math.round(255 - share * (255 - parseInt(hex.substr(at, 2), 16))))})`;
const plain = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const stride = (axis) => axes.slice(axis + 1).reduce((size, later) => size * later.values.length, 1);
const place = (number, axis) => Math.floor(number / stride(axis)) % axes[axis].values.length;
const moved = (number, axis, to) => (axis < 0 ? number : number + (to - place(number, axis)) * stride(axis));
const make = (tag, textContent = "", more = {}) => Object.assign(document.createElement(tag), { textContent, ...more });

let chosen, across, up; // a point's number, and the map's two axes. With one axis, `up` is −1.

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  chosen = home;
  axes.forEach((axis, k) => {
    const at = axis.values.indexOf(given.get(axis.key));
    if (at >= 0) chosen = moved(chosen, k, at);
  });
  const order = [given.get("across"), given.get("up")].map((key) => axes.findIndex((axis) => axis.key === key));
  [across, up = -1] = new Set([...order, ...axes.keys()].filter((k) => k >= 0));
  draw();
}

function choose(number) {
  chosen = number;
  const given = new URLSearchParams(axes.map((axis, k) => [axis.key, axis.values[place(chosen, k)]]));
  if (up >= 0) {
    given.set("across", axes[across].key);
    given.set("up", axes[up].key);
  }
  if (location.protocol !== "about:") history.replaceState(null, "", `#${given}`); // a notebook's frame has no address
  draw();
}

function draw() {
  const point = points[chosen], best = point.rows[point.leader];
  $("answer").textContent = point.answer;
  $("badge").textContent = best.ranked ? (best.estimate ? "Estimate" : "Simulated") : best.time;
  $("badge").className = `status ${best.ranked ? (best.estimate ? "" : "good") : "bad"}`;
  $("badge").hidden = false;
  $("numbers").hidden = !best.ranked;
  for (const field of document.querySelectorAll("[data-field]")) {
    const text = best[field.dataset.field];
    field.textContent = text ? (field.dataset.before ?? "") + text : "";
  }
  const notes = [point.tie, ...best.notes].filter(Boolean);
  $("notes").replaceChildren(...notes.map((text) => make("li", text)));
  $("notes").hidden = !notes.length;
  $("command").replaceChildren(...best.command.split(/ (?=--)/).flatMap((flag) => [" ", make("span", flag)]).slice(1));
  $("reproduce").hidden = !best.command;
  $("copy").textContent = "Copy";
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
    const row = point.rows[k], body = make("tbody"), time = make("td", row.time), bar = make("div", "", { className: "bar" });
    Object.assign(bar.style, { width: `${(100 * row.seconds) / (longest || 1)}%`, background: colour(k) });
    time.append(bar);
    const figures = [row.steps, row.bytes, searched ? row.saving : row.error].map((text) => make("td", text ?? "–", { className: "number" }));
    body.insertRow().append(make("th", variants[k], { scope: "row" }), time, ...figures);
    for (const text of row.notes) body.insertRow().append(make("td", text, { className: "note", colSpan: 5 }));
    return body;
  });
  $("ranking").replaceChildren($("ranking").tHead, ...bodies);
}

function mapAxis(k, narrow) {
  if (k < 0) return { visible: false, fixedrange: true };
  const ticktext = axes[k].values.map((value, at) => {
    const label = plain(clip(points[moved(chosen, k, at)].labels[k], axes[k].factor ? 30 : narrow ? 11 : 18));
    return axes[k].factor ? `${narrow || k === up ? label.replace(" to ", " to<br>") : label}<br>× ${value}` : label;
  });
  return {
    title: { text: plain(clip(axes[k].title, 40)), standoff: 8 }, tickvals: [...ticktext.keys()], ticktext,
    tickfont: { size: narrow ? 9 : 11 }, tickangle: 0, ticks: "", range: [-0.52, ticktext.length - 0.48],
    automargin: true, fixedrange: true, showgrid: false, zeroline: false,
  };
}

function drawMap() {
  const columns = [...axes[across].values.keys()], lines = up < 0 ? [0] : [...axes[up].values.keys()];
  const width = Math.max($("map").clientWidth, 80 + 56 * columns.length), narrow = width / columns.length < 110;
  const cells = lines.map((y) => columns.map((x) => points[moved(moved(chosen, across, x), up, y)]));
  const each = (read) => cells.map((line) => line.map((point) => read(point.rows[point.leader], point)));
  const logs = each((best) => (best.ranked ? Math.log(best.seconds || 1e-9) : null)).flat().filter((log) => log !== null);
  const least = Math.min(...logs), span = Math.max(Math.max(...logs) - least, 1);
  // One scale holds a band for each variant, from pale to dark, and a last one for the points that have no winner.
  const bands = [...variants.map((_, k) => [tint(colour(k), 0.1), tint(colour(k), 0.55)]), ["#eceef1", "#eceef1"]];
  const label = (best, point) => [
    best.ranked && variants.length > 1 && plain(clip(variants[point.leader], narrow ? 10 : 17)),
    `<b>${best.brief}${best.warned ? " !" : ""}</b>`,
    best.tau && `τ = ${best.steps}`,
  ];
  const trace = {
    type: "heatmap", x: columns, y: lines, xgap: 3, ygap: 3, showscale: false, zmin: 0, zmax: bands.length,
    z: each((best, point) =>
      best.ranked ? point.leader + 0.05 + (0.9 * (Math.log(best.seconds || 1e-9) - least)) / span : variants.length + 0.5),
    colorscale: bands.flatMap((band, k) => band.map((shade, end) => [(k + end) / bands.length, shade])),
    text: each((best, point) => label(best, point).filter(Boolean).join("<br>")),
    texttemplate: "%{text}", textfont: { size: narrow ? 9.5 : 12, color: INK }, hoverinfo: "none",
  };
  const x = place(chosen, across), y = up < 0 ? 0 : place(chosen, up);
  const frame = { type: "rect", x0: x - 0.48, x1: x + 0.48, y0: y - 0.48, y1: y + 0.48, line: { color: INK, width: 3 } };
  Plotly.react("map", [trace], {
    width, height: 70 + Math.max(68 * lines.length, 90), margin: { l: 4, r: 4, t: 4, b: 4 }, font: FONT, dragmode: false,
    xaxis: mapAxis(across, narrow), yaxis: mapAxis(up, narrow), shapes: [frame],
  }, CONFIG);
}

function drawCurve(point) {
  const slowest = Math.max(0, ...point.rows.flatMap((row) => row.curve.map((item) => item[1])));
  const [unit, size] = [["days", 86400], ["h", 3600], ["min", 60], ["s", 1]].find((pair) => slowest >= 3 * pair[1]) ?? ["ms", 1e-3];
  const lines = point.rows.map((row, k) => ({
    name: plain(clip(variants[k], 24)), x: row.curve.map((item) => item[0]), y: row.curve.map((item) => item[1] / size),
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
    showlegend: variants.length > 1, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    annotations: slowest ? [] : [{ text: "No τ has a time here.", xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false }],
  }, CONFIG);
}

readAddress();
addEventListener("hashchange", readAddress);
addEventListener("resize", draw);
axes.forEach((_, k) => $(`axis-${k}`).addEventListener("input", (event) => choose(moved(chosen, k, +event.target.value))));
for (const id of ["across", "up"]) {
  $(id).addEventListener("input", () => {
    const [x, y] = [+$("across").value, +$("up").value];
    [across, up] = x === y ? [up, across] : [x, y];
    choose(chosen);
  });
}
$("map").on("plotly_click", ({ points: [cell] }) => choose(moved(moved(chosen, across, cell.x), up, cell.y)));
$("map").addEventListener("keydown", (event) => {
  const [axis, by] = { ArrowLeft: [across, -1], ArrowRight: [across, 1], ArrowDown: [up, -1], ArrowUp: [up, 1] }[event.key] ?? [-1];
  if (axis < 0 || event.altKey || event.metaKey) return;
  event.preventDefault();
  choose(moved(chosen, axis, Math.min(Math.max(place(chosen, axis) + by, 0), axes[axis].values.length - 1)));
});
$("copy").addEventListener("click", () => {
  getSelection().selectAllChildren($("command"));
  if (document.execCommand("copy")) $("copy").textContent = "Copied"; // the clipboard API is not open to a notebook's frame
});
