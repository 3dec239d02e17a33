// Adds tabs, sorting, filtering, chart readouts and the flame graph. Text is only ever set as
// textContent, so it cannot become markup.
"use strict";

const all = (selector, inside = document) => [...inside.querySelectorAll(selector)];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Returns a function that tests whether a text contains every typed word, ignoring case.
function matcher(typed) {
  const words = typed.toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}

// Puts a search field before an element. `search` is given a matcher, and returns a status text.
// Returns a function that repeats the search.
function addSearch(element, label, search) {
  const input = make("input", { type: "search", placeholder: `${label} (/)`, ariaLabel: label });
  const status = make("output");
  input.oninput = () => (status.textContent = search(input.value.trim() && matcher(input.value)));
  element.before(input, status);
  return input.oninput;
}

// Lets a search field hide the items whose `words` do not match.
function addFilter(element, items, noun, words) {
  addSearch(element, "Filter", (matches) => {
    for (const item of items) item.hidden = matches && !matches(words(item));
    const count = items.filter((item) => !item.hidden).length;
    return matches && `${count} of the ${items.length} ${noun} on this page`;
  });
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

function markSorted(table, heading, order) {
  for (const other of all("th", table)) other.ariaSort = other === heading ? order : null;
  for (const cell of all(".sorted", table)) cell.classList.remove("sorted");
  for (const { cells } of table.rows) cells[heading.cellIndex].classList.add("sorted");
}

// Marks the first column by which the rows are already sorted. A diff is sorted by absolute value.
function markFirstOrder(table, rows) {
  const orders = { descending: (value) => value, other: Math.abs, ascending: (value) => -value };
  for (const heading of all("th:not(.words)", table)) {
    const values = rows.map((row) => figure(row.cells[heading.cellIndex].textContent));
    const known = values.filter((value) => !isNaN(value));
    if (!known.length || values.slice(0, known.length).some(isNaN)) continue;
    if (heading.cellIndex && new Set(known).size === 1) continue;
    for (const [order, key] of Object.entries(orders)) {
      if (known.every((value, row) => !row || key(value) <= key(known[row - 1]))) {
        return markSorted(table, heading, order);
      }
    }
  }
  table.createCaption().textContent = "The most important rows come first.";
}

function sortBy(table, rows, heading) {
  const isWords = heading.matches(".words");
  const rises = heading.ariaSort ? heading.ariaSort === "descending" : isWords;
  table.deleteCaption();
  markSorted(table, heading, rises ? "ascending" : "descending");
  const keyed = rows.map((row, rank) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, rank, text, value: isWords ? NaN : figure(text) };
  });
  const byText = new Intl.Collator("en", { numeric: true }).compare;
  // Numbers that are equal after rounding keep their original order, which used the exact values.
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
  markFirstOrder(table, rows);
  addFilter(table, rows, "rows", (row) => all(".words", row).map((cell) => cell.textContent).join(" "));
}

function setUpFolds(folds) {
  addFilter(folds, [...folds.children], "headers", (fold) => fold.textContent);
}

function setUpAction(action) {
  const code = action.firstChild, button = make("button", { textContent: "Copy" });
  button.onclick = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected"; // the browser leaves the copying to the reader
    }
  };
  action.append(button);
}

// Gives all the charts one cursor, and shows each chart's value at the cursor in its caption.
function setUpCharts(charts) {
  const marks = JSON.parse(charts.dataset.edges), last = marks.length - 2;
  const edges = marks.map(([x]) => x), times = marks.map(([, time]) => time);
  const figures = all("figure", charts).map((figure) => [figure, figure.dataset.readings.split("|")]);
  let cursor = -1;

  function read(bar) {
    cursor = Math.max(0, Math.min(bar, last));
    const time = [...new Set(times.slice(cursor, cursor + 2))].join(" to ");
    for (const label of all("time", charts)) label.textContent = time;
    for (const [figure, readings] of figures) {
      figure.querySelector("b").textContent = readings[cursor] || "no sample";
      figure.querySelector(".cursor").setAttribute("d", `M${(edges[cursor] + edges[cursor + 1]) / 2} 0v100`);
    }
  }

  for (const stack of charts.children) {
    stack.firstChild.append(make("time"));
    Object.assign(stack, { tabIndex: 0, role: "group" });
    stack.onfocus = () => (stack.ariaLive = "polite");
    stack.onblur = () => (stack.ariaLive = null);
    stack.onpointerdown = stack.onpointermove = (event) => {
      const { left, width } = stack.querySelector(".axis").getBoundingClientRect();
      const x = ((event.clientX - left) / width) * edges.at(-1);
      read(edges.findLastIndex((edge) => edge <= x));
    };
    stack.onkeydown = (event) => {
      const bar = { ArrowLeft: cursor - 1, ArrowRight: cursor + 1, Home: 0, End: last }[event.key];
      if (bar === undefined || event.altKey) return;
      event.preventDefault();
      read(bar);
    };
  }
  const textContent = "Point at a chart, touch it or use the arrow keys to read its values.";
  charts.before(make("p", { className: "note", textContent }));
}

const THINNEST = 2; // pixels; a thinner box is not drawn
const THINNEST_LABEL = 20;
const counted = (count, singular, plural) => `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;

function boxesOf(graph) {
  const boxes = [];
  for (const [above, named, start, width, figures] of graph.boxes) {
    const parent = boxes[above], depth = parent ? parent.depth + 1 : 0;
    const [colour, kind, name, label = name] = graph.names[named];
    const about = `${figures}${kind && `, ${kind}`}: ${name}`;
    boxes.push({ parent, name, label, colour, about, start, width, depth });
  }
  return boxes;
}

function setUpFlame(element) {
  const graphs = JSON.parse(element.textContent);
  const caption = make("p", { className: "caption" }), legend = make("p", { className: "legend" });
  const note = make("p", { className: "note" });
  let graph, boxes, zoom, chosen, drawn, isMatch;

  // Draws the boxes, marks the matches of `test`, and returns a summary of the matches.
  function draw(test) {
    isMatch = (box) => test && box.parent && test(box.name);
    const hadFocus = element.contains(document.activeElement);
    const least = (zoom.width * THINNEST) / element.clientWidth, path = new Set();
    for (let box = zoom; box; box = box.parent) path.add(box);
    drawn = new Map();
    for (const box of boxes) {
      const isInside = drawn.has(box.parent) && box.depth > zoom.depth;
      if (!path.has(box) && !(isInside && box.width >= least)) continue;
      const button = make("button", { textContent: box.label, ariaLabel: box.about, tabIndex: -1 });
      button.onclick = () => zoomTo(box);
      button.onfocus = button.onmouseenter = () => (caption.textContent = box.about);
      button.classList.add(box.depth < zoom.depth ? "above" : box.colour);
      button.classList.toggle("thin", isInside && box.width < (least / THINNEST) * THINNEST_LABEL);
      if (test) button.classList.add(isMatch(box) ? "match" : "other");
      const left = isInside ? (box.start - zoom.start) / zoom.width : 0;
      const width = isInside ? box.width / zoom.width : 1;
      const place = { left, width, depth: box.depth };
      for (const key in place) button.style.setProperty(`--${key}`, place[key]);
      element.style.setProperty("--deepest", box.depth);
      drawn.set(box, button);
    }
    element.replaceChildren(...drawn.values());
    while (!drawn.has(chosen)) chosen = chosen.parent;
    drawn.get(chosen).tabIndex = 0;
    if (hadFocus) drawn.get(chosen).focus({ preventScroll: true });
    caption.textContent = chosen.about;
    return test && accountForMatches();
  }

  // Underlines each drawn box that holds a match too small to draw, and returns the counts in words.
  function accountForMatches() {
    const within = new Set(); // matches, and the boxes under them
    let marked = 0, small = 0, outside = 0, width = 0;
    for (const box of boxes) {
      const matches = isMatch(box);
      if (matches || within.has(box.parent)) within.add(box);
      if (!matches) continue;
      if (!within.has(box.parent)) width += box.width;
      let holder = box;
      while (!drawn.has(holder)) holder = holder.parent;
      if (holder === box) marked++;
      else if (holder.depth < zoom.depth) outside++;
      else {
        small++;
        drawn.get(holder).classList.add("holds");
      }
    }
    const count = marked + small + outside, percent = 100 * width * graph.scale;
    if (!count) return "No box matches.";
    const share = percent < 0.05 ? "under 0.1" : percent.toFixed(percent < 9.95 ? 1 : 0);
    const parts = [`${marked} marked`];
    if (small) parts.push(`${small} too small to draw (zoom into an underlined box)`);
    if (outside) parts.push(`${outside} outside the zoomed box`);
    return `${counted(count, "match", "matches")}, ${share}% of ${graph.metric}: ${parts.join(", ")}.`;
  }

  function choose(box) {
    drawn.get(chosen).tabIndex = -1;
    Object.assign(drawn.get((chosen = box)), { tabIndex: 0 }).focus();
  }

  function zoomTo(box) {
    zoom = chosen = box;
    redraw();
    choose(box);
  }

  // Skips callers that are barely wider, because zooming to them would seem to do nothing.
  function zoomOut() {
    let box = zoom;
    while (box.parent && box.width < 1.05 * zoom.width) box = box.parent;
    zoomTo(box);
  }

  function show(number) {
    graph = graphs[number];
    boxes = boxesOf(graph);
    zoom = chosen = boxes[0];
    const keys = graph.legend.map(([className, textContent]) => make("span", { className, textContent }));
    legend.replaceChildren(...keys);
    note.textContent = graph.note;
    redraw();
  }

  element.onkeydown = (event) => {
    const shown = [...drawn.keys()], level = shown.filter((box) => box.depth === chosen.depth);
    const moves = {
      ArrowLeft: level[level.indexOf(chosen) - 1],
      ArrowRight: level[level.indexOf(chosen) + 1],
      ArrowUp: chosen.parent,
      ArrowDown: shown.find((box) => box.parent === chosen),
    };
    if (event.key === "Home") zoomTo(boxes[0]);
    else if (event.key in moves && !event.altKey) choose(moves[event.key] ?? chosen);
    else return;
    event.preventDefault();
  };
  // Escape works wherever the focus is, except that it first empties the search field.
  addEventListener("keydown", (event) => {
    const isClearing = event.target.matches("input") && event.target.value;
    if (event.key === "Escape" && element.clientWidth && !isClearing) zoomOut();
  });

  const choice = make("select", { ariaLabel: "Metric", disabled: graphs.length === 1 });
  choice.append(...graphs.map(({ metric }) => new Option(metric)));
  choice.onchange = () => show(choice.selectedIndex);
  element.before(choice);
  const redraw = addSearch(element, "Search", draw);
  element.before(legend, caption);
  element.after(note);
  show(0);
  let drawnWidth = element.clientWidth;
  new ResizeObserver(() => {
    if (!element.clientWidth || element.clientWidth === drawnWidth) return;
    drawnWidth = element.clientWidth;
    requestAnimationFrame(redraw);
  }).observe(element);
}

const SET_UP = {
  "table.rows": setUpTable,
  ".folds": setUpFolds,
  ".action": setUpAction,
  ".charts": setUpCharts,
  "#flame": setUpFlame,
};
const ready = new Set();

// Shows the tab, or the element in a tab, that the address names. A tab is set up when first seen.
function showTarget() {
  const target = document.getElementById(location.hash.slice(1));
  const current = target?.closest("section") ?? document.querySelector("section");
  if (!current) return;
  for (const link of all("nav a")) link.ariaCurrent = link.hash === `#${current.id}` ? "page" : null;
  for (const section of all("section")) section.classList.toggle("current", section === current);
  if (!ready.has(current)) {
    ready.add(current);
    for (const [selector, setUp] of Object.entries(SET_UP)) all(selector, current).forEach(setUp);
  }
  if (!target || target === current) return;
  for (const field of target.hidden ? all("input", current) : []) {
    field.value = "";
    field.oninput();
  }
  if (target.matches("details")) target.open = true;
  target.scrollIntoView({ block: target.matches("tr") ? "center" : "start" });
}

addEventListener("hashchange", showTarget);
addEventListener("keydown", (event) => {
  const field = document.querySelector(".current input");
  if (event.key !== "/" || !field || event.target.matches("input")) return;
  event.preventDefault();
  field.focus();
});
showTarget();
