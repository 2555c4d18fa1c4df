// Sorts the tables, filters the page, folds long lists, and shows what lies behind a figure.
"use strict";

const filters = document.getElementById("filters");
const dialog = document.querySelector("dialog");
const isNarrow = matchMedia("(max-width: 56rem)");

/** A new element. Text among its children stays text. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Folding

const foldedLists = new Map();

function rowsOf(list) {
  return [...list.querySelectorAll(list.tagName === "TABLE" ? "tbody tr" : "li")];
}

/** A button that says how many rows there are in all, and shows them. */
function moreButton(onToggle) {
  const button = element("button", { type: "button", className: "more", ariaExpanded: "false", hidden: true });
  button.addEventListener("click", () => {
    button.ariaExpanded = String(button.ariaExpanded === "false");
    onToggle();
  });
  return button;
}

/** Update a `moreButton`, and return how many of the rows are to be shown. */
function rowsToShow(button, count, firstRows) {
  const isExpanded = button.ariaExpanded === "true";
  button.hidden = count <= firstRows;
  button.textContent = isExpanded ? `Show only the first ${firstRows}` : `${firstRows} of ${count} are shown. Show all`;
  return isExpanded ? count : firstRows;
}

function fold(list) {
  const rows = rowsOf(list).filter((row) => !row.classList.contains("filtered"));
  const shown = rowsToShow(foldedLists.get(list), rows.length, Number(list.dataset.firstRows));
  rows.forEach((row, position) => row.classList.toggle("folded", position >= shown));
}

for (const list of document.querySelectorAll("[data-first-rows]")) {
  const button = moreButton(() => fold(list));
  (list.closest(".scroll") ?? list).after(button);
  foldedLists.set(list, button);
  fold(list);
}

// A table that is wider than the page says so.

const widths = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const area = target.closest(".scroll");
    const overflows = area.scrollWidth > area.clientWidth + 1;
    requestAnimationFrame(() => area.classList.toggle("overflows", overflows));
  }
});
for (const each of document.querySelectorAll(".scroll, .scroll table")) widths.observe(each);

// Sorting

const byText = new Intl.Collator("en", { numeric: true }).compare;

/** The number by which a cell is sorted, or NaN if it has none. */
function numberIn(cell) {
  const text = (cell.dataset.value ?? cell.textContent).replaceAll(",", "").replace("−", "-");
  if (text === "baseline") return 1;
  const value = parseFloat(text.replace(/^[≥≤] /, ""));
  return text.endsWith(" min") ? 60 * value : value;
}

/** Sort rows by a column. Those without a number come last in both directions. */
function sortRows(rows, column, direction) {
  const entries = rows.map((row) => {
    const cell = row.cells[column];
    const holdsNumbers = cell.classList.contains("figure") || "value" in cell.dataset;
    return { row, text: cell.textContent.trim(), number: holdsNumbers ? numberIn(cell) : NaN };
  });
  entries.sort((first, second) => {
    if (isNaN(first.number) !== isNaN(second.number)) return isNaN(first.number) ? 1 : -1;
    return direction * (isNaN(first.number) ? byText(first.text, second.text) : first.number - second.number);
  });
  return entries.map((entry) => entry.row);
}

function sortBy(heading) {
  const table = heading.closest("table");
  const order = heading.ariaSort === "descending" ? "ascending" : "descending";
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = order;
  for (const body of table.tBodies) {
    // A baseline of the scoreboard stays above its rows.
    const rows = [...body.rows].filter((row, position) => position > 0 || !row.querySelector(".baseline"));
    body.append(...sortRows(rows, heading.cellIndex, order === "ascending" ? 1 : -1));
  }
  fold(table);
}

for (const heading of document.querySelectorAll("main thead th")) {
  const button = element("button", { type: "button" }, ...heading.childNodes);
  button.addEventListener("click", () => sortBy(heading));
  heading.append(button);
}

// Filtering

/** Whether the filters let through something with these values of `model`, `mode` and `platform`. */
function passesFilters(values) {
  return [...filters.elements].every(({ name, value }) => !value || !(name in values) || values[name] === value);
}

filters.hidden = false;
filters.autocomplete = "off";
filters.addEventListener("change", () => {
  for (const each of document.querySelectorAll("[data-model], [data-platform]")) {
    each.classList.toggle("filtered", !passesFilters(each.dataset));
  }
  for (const section of document.querySelectorAll("section[data-model]")) {
    const isEmpty = !section.querySelector("[data-result]:not(.filtered)");
    const entry = document.querySelector(`nav a[href="#${section.id}"]`).parentElement;
    for (const each of [section, entry]) each.classList.toggle("filtered", isEmpty);
  }
  const hasResults = document.querySelector("section[data-model]:not(.filtered)") !== null;
  document.querySelector("main").classList.toggle("nothing-matches", !hasResults);
  for (const list of foldedLists.keys()) fold(list);
});

// A result's repeats, checks and logs

let allDetails;

function tableOf(headings, rows) {
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  const body = rows.map((cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell))));
  const table = element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
  return element("div", { className: "scroll", tabIndex: 0 }, table);
}

function linksToFiles(repeat) {
  const folder = `${dialog.dataset.measurements}/${encodeURIComponent(repeat.measurement)}`;
  const links = [element("a", { href: `${folder}/record.json` }, "record")];
  for (const name of repeat.log_folders) {
    links.push(" ", element("a", { href: `${folder}/${encodeURIComponent(name)}/` }, name));
  }
  return element("span", {}, ...links);
}

function showDetails(resultNumber) {
  allDetails ??= JSON.parse(document.getElementById("details").textContent);
  const details = allDetails[resultNumber];
  if (!details) return;
  const repeats = details.repeats.map((repeat) => [repeat.measurement, repeat.started, repeat.value, linksToFiles(repeat)]);
  const checks = tableOf(["Check", "Outcome", "Detail", "Repeats"], details.checks);
  dialog.lastElementChild.replaceChildren(
    element("h2", { id: "details-title" }, details.title),
    details.raw_name ? element("p", { className: "note" }, `Name in MLPerf: ${details.raw_name}`) : "",
    element("p", {}, details.value),
    element("ul", { className: "statements" }, ...details.verdicts.map((verdict) => element("li", {}, verdict))),
    element("h3", {}, "Repeats"),
    tableOf(["Measurement", "Started", "Result", "Record and logs"], repeats),
    element("p", { className: "note" }, "The links lead into the campaign's folder, so they work only where that is."),
    element("h3", {}, "Checks"),
    details.checks.length ? checks : element("p", {}, "Its records hold no checks."),
  );
  if (!dialog.open) dialog.showModal();
}

function resultNumberIn(hash) {
  return /^#result-(\d+)$/.exec(hash)?.[1];
}

document.querySelector("main").addEventListener("click", (event) => {
  const link = event.target.closest("a");
  const resultNumber = link ? resultNumberIn(link.hash) : event.target.closest("[data-result]")?.dataset.result;
  const isSelectingText = !link && !getSelection().isCollapsed;
  if (resultNumber !== undefined && !isSelectingText) {
    event.preventDefault();
    showDetails(resultNumber);
  }
});
dialog.addEventListener("click", (event) => {
  const box = dialog.getBoundingClientRect();
  const isInside = event.x >= box.left && event.x <= box.right && event.y >= box.top && event.y <= box.bottom;
  if (event.target === dialog && !isInside) dialog.close();
});
addEventListener("hashchange", () => showDetails(resultNumberIn(location.hash)));
if (resultNumberIn(location.hash)) showDetails(resultNumberIn(location.hash));

// On a phone, the contents would cover the page.

const contents = document.querySelector("nav details");
contents.open = !isNarrow.matches;
isNarrow.addEventListener("change", () => (contents.open = !isNarrow.matches));
contents.addEventListener("click", (event) => {
  if (isNarrow.matches && event.target.closest("a")) contents.open = false;
});
