// Draws each chart with Plotly when it comes into view. `plots.py` describes the data, and `page.js` has the helpers.
"use strict";

const FIRST_ROWS = { Bars: 20, Ratios: 20, Lines: 8 };
const COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8a8a8a", "#B8A800"];
const MARKERS = { circle: "●", square: "■", diamond: "◆", "triangle-up": "▲", "triangle-down": "▼", star: "★", cross: "✚" };
const DASHES = { dash: "╌╌", dot: "┈┈", dashdot: "─·" };
const WIDEST_WHISKER = 3; // in multiples of its bar. A longer one leaves the chart, so that the bars stay readable.
const LEFT_TO_RIGHT = "\u200e"; // after a name that reads from the right, it keeps the figure as it is
const GREY = "#7d8590";
const ROW_HEIGHT_PX = 42;
const AXIS_HEIGHT_PX = 46;
const LINES_HEIGHT_PX = 280;
const LETTER_WIDTH_PX = 7;
const PRINT_WIDTH_PX = 660;
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

/** Plotly reads some HTML in its texts, and a user's names must stay as they are. */
function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** The text, cut in the middle, because long names differ at their ends. */
function shortened(text, length) {
  const letters = [...text];
  if (letters.length <= length) return text;
  const head = Math.floor(length / 3);
  return `${letters.slice(0, head).join("")}…${letters.slice(head + 1 - length).join("")}`;
}

function legendEntry(symbol, colour, label) {
  const key = element("span", { ariaHidden: "true" }, symbol);
  key.style.color = colour;
  return element("li", {}, key, label);
}

function brokenLine(place, dash = "dash") {
  return { type: "line", line: { color: GREY, width: 1.5, dash }, ...place };
}

function upright(x, dash) {
  return brokenLine({ x0: x, x1: x, yref: "paper", y0: 0, y1: 1, layer: "below" }, dash);
}

// Charts that have a row for each result

function hoverOf(row) {
  return `${plain(row.name)}<br>${plain(row.label)}`;
}

/** Each row's name and figure stand above it, so that its bar has the full width, on a phone too. */
function rowLabels(rows, left, widthPx) {
  const roomForName = (row) => Math.max(Math.floor(widthPx / LETTER_WIDTH_PX) - row.label.length - 2, 12);
  return {
    x: rows.map(() => left),
    y: rows.map((_, position) => position - 0.42),
    text: rows.map((row) => `${plain(shortened(row.name, roomForName(row)))}${LEFT_TO_RIGHT}: <b>${plain(row.label)}</b>`),
    mode: "text",
    textposition: "middle right",
    cliponaxis: false,
    hoverinfo: "skip",
  };
}

/** How far the axis must reach for an estimate. */
function drawnEnd(estimate) {
  return Math.min(estimate.high ?? estimate.value, WIDEST_WHISKER * estimate.value);
}

function whiskers(rows) {
  const withInterval = [...rows.entries()].filter(([, row]) => row.estimate?.low != null);
  return {
    x: withInterval.map(([, { estimate }]) => estimate.low),
    y: withInterval.map(([position]) => position),
    error_x: {
      array: withInterval.map(([, { estimate }]) => estimate.high - estimate.low),
      arrayminus: withInterval.map(() => 0),
    },
    mode: "markers",
    marker: { opacity: 0 },
    hoverinfo: "skip",
  };
}

function rowsLayout(plot, rows, range, shapes) {
  return {
    height: ROW_HEIGHT_PX * rows.length + AXIS_HEIGHT_PX,
    margin: { l: 8, r: 8, t: 0, b: AXIS_HEIGHT_PX },
    xaxis: { range, title: { text: plain(plot.axis_label) }, showgrid: false, zeroline: false, ticks: "outside" },
    yaxis: { range: [rows.length - 0.62, -0.66], visible: false },
    shapes,
  };
}

function drawBars(plot, rows, widthPx) {
  const pieces = rows.flatMap((row, position) => row.segments.map((segment) => ({ row, position, segment })));
  const ends = rows.map(({ estimate }) => (estimate ? drawnEnd(estimate) : 0));
  const range = [0, 1.02 * Math.max(...ends, ...plot.baselines.map(([, value]) => value)) || 1];
  const bars = {
    type: "bar",
    orientation: "h",
    width: 0.42,
    base: pieces.map(({ segment }) => segment.left),
    x: pieces.map(({ segment }) => segment.width),
    y: pieces.map(({ position }) => position),
    marker: { color: pieces.map(({ segment }) => segment.colour), line: { width: 1 } },
    hovertext: pieces.map(({ row, segment }) => `${hoverOf(row)}<br>${plain(segment.profile)}: ${threeDigits(segment.width)}`),
    hoverinfo: "text",
    customdata: pieces.map(({ row }) => row.result.number),
  };
  const dashes = Object.keys(DASHES);
  const shapes = plot.baselines.map(([, value], position) => upright(value, dashes[position]));
  const colours = new Map(pieces.map(({ segment }) => [segment.profile, segment.colour]));
  return {
    traces: [bars, whiskers(rows), rowLabels(rows, range[0], widthPx)],
    layout: { ...rowsLayout(plot, rows, range, shapes), barmode: "overlay" },
    legend: [
      ...[...colours].map(([profile, colour]) => legendEntry("■", colour, profile)),
      ...plot.baselines.map(([name], position) => legendEntry(DASHES[dashes[position]], GREY, name)),
    ],
  };
}

function drawRatios(plot, rows, widthPx) {
  const ends = rows.flatMap(({ estimate }) => [estimate.low ?? 1, estimate.value, drawnEnd(estimate)]);
  const reach = 1.1 * Math.max(0.05, ...ends.map((end) => Math.abs(end - 1)));
  const range = [Math.max(1 - reach, 0), 1 + reach];
  const points = {
    x: rows.map((row) => row.estimate.value),
    y: rows.map((_, position) => position),
    mode: "markers",
    marker: { color: COLOURS[0], size: 9 },
    hovertext: rows.map(hoverOf),
    hoverinfo: "text",
    customdata: rows.map((row) => row.result.number),
  };
  return {
    traces: [whiskers(rows), points, rowLabels(rows, range[0], widthPx)],
    layout: rowsLayout(plot, rows, range, [upright(1)]),
    legend: [],
  };
}

// Charts of curves

function tracesOfLine(plot, line, colour, symbol) {
  const trace = (points, rest) => ({
    x: points.map(([x]) => x),
    y: points.map(([, y]) => y),
    customdata: points.map(() => line.result.number),
    hovertext: points.map(([x, y]) => `${plain(line.name)}<br>${threeDigits(y)} at ${threeDigits(x)}`),
    hoverinfo: "text",
    line: { color: colour, width: 1.5 },
    cliponaxis: false,
    ...rest,
  });
  const isHollow = ([x, y]) => line.hollow.some((point) => point[0] === x && point[1] === y);
  const strokes = line.strokes.map((points) => {
    const symbols = points.map((point) => (isHollow(point) ? `${symbol}-open` : symbol));
    const marker = { color: colour, size: 8, symbol: symbols, maxdisplayed: plot.has_markers ? 0 : 6 };
    return trace(points, { mode: "lines+markers", marker });
  });
  const intervals = line.whiskers.map(([x, low, high]) => trace([[x, low], [x, high]], { mode: "lines" }));
  const cross = { symbol: "x-thin", size: 14, line: { color: colour, width: 2 } };
  const crosses = line.crossed.map((point) => trace([point], { mode: "markers", marker: cross }));
  return [...strokes, ...intervals, ...crosses];
}

/** Over one or two decades, Plotly would label every digit. `D2` labels only 1, 2 and 5. */
function logarithmicTicks(traces) {
  const values = traces.flatMap((trace) => trace.y).filter((value) => value > 0);
  const span = values.reduce((a, b) => Math.max(a, b), 0) / values.reduce((a, b) => Math.min(a, b), Infinity);
  return span > 4 && span < 300 ? "D2" : undefined;
}

function drawLines(plot, rows) {
  const traces = [];
  const legend = [];
  rows.forEach((line, position) => {
    const colour = COLOURS[position % COLOURS.length];
    const symbol = Object.keys(MARKERS)[position % Object.keys(MARKERS).length];
    traces.push(...tracesOfLine(plot, line, colour, symbol));
    legend.push(legendEntry(MARKERS[symbol], colour, element("a", { href: `#result-${line.result.number}` }, line.name)));
  });

  const shapes = [];
  if (plot.level !== null) shapes.push(brokenLine({ xref: "paper", x0: 0, x1: 1, y0: plot.level, y1: plot.level }));
  if (plot.has_diagonal) {
    const largest = Math.max(...traces.flatMap((trace) => trace.x));
    shapes.push(brokenLine({ x0: 1, y0: 1, x1: largest, y1: largest }));
  }
  const yaxis = {
    title: { text: plain(plot.y_label) },
    type: plot.is_logarithmic ? "log" : "linear",
    rangemode: plot.starts_at_zero ? "tozero" : "normal",
    minorloglabels: "complete",
    dtick: plot.is_logarithmic ? logarithmicTicks(traces) : undefined,
    automargin: true,
  };
  const xaxis = { title: { text: plain(plot.x_label) }, rangemode: "tozero" };
  const margin = { l: 56, r: 12, t: 10, b: AXIS_HEIGHT_PX };
  return { traces, layout: { height: LINES_HEIGHT_PX, margin, xaxis, yaxis, shapes }, legend };
}

// The page's charts

const DRAWERS = { Bars: drawBars, Ratios: drawRatios, Lines: drawLines };

class Chart {
  constructor(area) {
    this.area = area;
    this.plot = JSON.parse(area.nextElementSibling.textContent);
    this.legend = element("ul", { className: "legend-list" });
    this.button = moreButton(() => this.draw());
    this.isDrawn = false;
    area.before(this.legend);
    area.parentElement.append(this.button);
    this.update();
  }

  /** Take the rows that the filters and the button let through, and keep room for them so that links land right. */
  update(showsAll = false) {
    const rows = this.plot.rows.filter((row) => passesFilters({ platform: row.result.platform }));
    const shown = rowsToShow(this.button, rows.length, FIRST_ROWS[this.plot.type]);
    this.rows = showsAll ? rows : rows.slice(0, shown);
    this.area.parentElement.hidden = rows.length === 0;
    const heightPx = this.plot.type === "Lines" ? LINES_HEIGHT_PX : ROW_HEIGHT_PX * this.rows.length + AXIS_HEIGHT_PX;
    this.area.style.height = `${heightPx}px`;
  }

  draw(forPrint = false) {
    this.update(forPrint);
    const widthPx = forPrint ? PRINT_WIDTH_PX : this.area.clientWidth;
    if (!widthPx || !this.rows.length) return;
    const { traces, layout, legend } = DRAWERS[this.plot.type](this.plot, this.rows, widthPx);
    for (const axis of [layout.xaxis, layout.yaxis]) {
      if (axis.title) axis.title.font = { size: 12 };
      Object.assign(axis, { fixedrange: true, separatethousands: true, exponentformat: "none" });
    }
    const common = {
      width: widthPx,
      showlegend: false,
      hovermode: "closest",
      dragmode: false,
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: "system-ui, sans-serif", size: 12 },
    };
    this.legend.replaceChildren(...legend);
    Plotly.react(this.area, traces, { ...common, ...layout }, { displayModeBar: false });
    if (!this.isDrawn) this.area.on("plotly_click", ({ points }) => showDetails(points[0].customdata));
    this.isDrawn = true;
  }
}

const charts = new Map([...document.querySelectorAll(".plot")].map((area) => [area, new Chart(area)]));

const inView = new IntersectionObserver(
  (entries) => {
    for (const entry of entries.filter((each) => each.isIntersecting)) {
      inView.unobserve(entry.target);
      charts.get(entry.target).draw();
    }
  },
  { rootMargin: "400px" },
);

function drawWhenInView() {
  for (const [area, chart] of charts) {
    chart.update();
    inView.unobserve(area);
    inView.observe(area);
  }
}

drawWhenInView();
filters.addEventListener("change", drawWhenInView);
addEventListener("resize", drawWhenInView);
addEventListener("afterprint", drawWhenInView);
addEventListener("beforeprint", () => charts.forEach((chart) => chart.draw(true)));
