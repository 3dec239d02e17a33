// Adds tabs, sorting, filtering and the flame graph. Text enters the page only as textContent.
"use strict";

const all = (selector, inside = document) => [...inside.querySelectorAll(selector)];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Returns a test for text that holds every typed word, in any case.
function matcher(typed) {
  const words = typed.toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}

// Puts a search field before an element. `search` gets a test, and returns the words to show.
function addSearch(element, label, search) {
  const input = make("input", { type: "search", placeholder: `${label} (/)`, ariaLabel: label });
  const status = make("output");
  input.oninput = () => (status.textContent = search(input.value.trim() && matcher(input.value)));
  element.before(input, status);
}

// The units of ctview/model/display.py, and the `12x` that stands among percentages in a diff.
const SCALES = {
  ns: 1e-9, "\u00b5s": 1e-6, ms: 1e-3, M: 1e6, G: 1e9, T: 1e12, x: 100,
  KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40,
};

// Returns the number that a cell shows, or NaN.
function figure(text) {
  const [, digits, unit] = text.replaceAll(",", "").match(/(-?\d[\d.]*(?:e-\d+)?) ?(\S*)/) ?? [];
  return Number(digits) * (Object.hasOwn(SCALES, unit) ? SCALES[unit] : 1);
}

function sortBy(table, rows, heading) {
  const isWords = heading.matches(".words");
  const rises = heading.ariaSort ? heading.ariaSort === "descending" : isWords;
  for (const each of all("th", table)) each.ariaSort = null;
  heading.ariaSort = rises ? "ascending" : "descending";
  const keyed = rows.map((row, rank) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, rank, text, value: isWords ? NaN : figure(text) };
  });
  const byText = new Intl.Collator("en", { numeric: true }).compare;
  // Figures that read the same keep to the first order, which had all their digits.
  const order = (a, b) => (isNaN(a.value) ? byText(a.text, b.text) : a.value - b.value) || b.rank - a.rank;
  // Cells without a number come last, either way.
  keyed.sort((a, b) => isNaN(a.value) - isNaN(b.value) || (rises ? order(a, b) : order(b, a)));
  table.tBodies[0].replaceChildren();
  for (const { row } of keyed) table.tBodies[0].append(row);
}

function setUpTable(table) {
  const rows = all("tbody tr", table);
  for (const heading of all("th", table)) {
    const { textContent, cellIndex } = heading;
    heading.replaceChildren(make("button", { textContent, onclick: () => sortBy(table, rows, heading) }));
    for (const { cells } of textContent === "%" ? rows : []) {
      cells[cellIndex].style.setProperty("--share", `${figure(cells[cellIndex].textContent) || 0}%`);
    }
  }
  addSearch(table, "Filter", (matches) => {
    const words = (row) => all(".words", row).map((cell) => cell.textContent).join(" ");
    for (const row of rows) row.hidden = matches && !matches(words(row));
    const count = rows.filter((row) => !row.hidden).length;
    return matches && `${count} of the ${rows.length} rows on this page`;
  });
}

function setUpFlame(graph) {
  const data = JSON.parse(graph.textContent);
  const boxes = [];
  for (const [above, named, start, width, figures] of data.boxes) {
    const parent = boxes[above], name = data.names[named], depth = parent ? parent.depth + 1 : 0;
    boxes.push({ parent, name, start, width, depth, label: `${figures}: ${name}` });
  }
  const caption = make("p", { className: "caption" });
  let zoom = boxes[0], chosen = zoom, drawn = new Map(), matches = "";

  function draw() {
    const path = new Set();
    for (let box = zoom; box; box = box.parent) path.add(box);
    drawn = new Map();
    for (const box of boxes) {
      const isInside = drawn.has(box.parent) && box.depth > zoom.depth;
      if (!path.has(box) && !(isInside && box.width > zoom.width / 1000)) continue;
      const textContent = /[<( ]/.test(box.name) ? box.name : box.name.split("/").pop();
      const button = make("button", { textContent, ariaLabel: box.label, tabIndex: -1 });
      button.onclick = () => zoomTo(box);
      button.onfocus = button.onmouseenter = () => (caption.textContent = box.label);
      button.classList.toggle("above", box.depth < zoom.depth);
      if (matches) button.classList.add(matches(box.name) ? "match" : "other");
      const hue = [...box.name].reduce((sum, c) => (sum * 31 + c.codePointAt(0)) % 47, 0);
      const left = isInside ? (box.start - zoom.start) / zoom.width : 0;
      const width = isInside ? box.width / zoom.width : 1;
      const place = { hue, left, width, depth: box.depth };
      for (const key in place) button.style.setProperty(`--${key}`, place[key]);
      graph.style.setProperty("--deepest", box.depth);
      drawn.set(box, button);
    }
    graph.replaceChildren(...drawn.values());
    drawn.get(chosen).tabIndex = 0;
    caption.textContent = chosen.label;
  }

  function choose(box) {
    drawn.get(chosen).tabIndex = -1;
    Object.assign(drawn.get((chosen = box)), { tabIndex: 0 }).focus();
  }

  function zoomTo(box) {
    zoom = chosen = box;
    draw();
    choose(box);
  }

  graph.onkeydown = (event) => {
    const shown = [...drawn.keys()], level = shown.filter((box) => box.depth === chosen.depth);
    const moves = {
      ArrowLeft: level[level.indexOf(chosen) - 1],
      ArrowRight: level[level.indexOf(chosen) + 1],
      ArrowUp: chosen.parent,
      ArrowDown: shown.find((box) => box.parent === chosen),
    };
    if (event.key === "Escape") zoomTo(zoom.parent ?? zoom);
    else if (event.key === "Home") zoomTo(boxes[0]);
    else if (event.key in moves && !event.altKey) choose(moves[event.key] ?? chosen);
    else return;
    event.preventDefault();
  };
  addSearch(graph, "Search", (test) => {
    matches = test;
    draw();
    return test && `${boxes.filter((box) => test(box.name)).length} of the ${boxes.length} boxes`;
  });
  graph.before(caption);
  draw();
}

// Shows the tab that the address names. Each is set up when it is first seen.
const ready = new Set();
function showTab() {
  const links = all("nav a"), current = links.find((a) => a.hash === location.hash) ?? links[0];
  for (const link of links) {
    const section = document.querySelector(link.hash);
    link.ariaCurrent = link === current ? "page" : null;
    section.classList.toggle("current", link === current);
    if (link !== current || ready.has(section)) continue;
    ready.add(section);
    all("table.rows", section).forEach(setUpTable);
    all("#flame", section).forEach(setUpFlame);
  }
}

addEventListener("hashchange", showTab);
addEventListener("keydown", (event) => {
  const field = document.querySelector(".current input");
  if (event.key !== "/" || !field || event.target.matches("input")) return;
  event.preventDefault();
  field.focus();
});
showTab();
