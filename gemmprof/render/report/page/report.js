"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Details of a roofline marker, on hover or focus.
const tip = document.getElementById("tip");
for (const marker of all("[data-tip]")) {
  const show = () => {
    const box = marker.getBoundingClientRect();
    tip.textContent = marker.dataset.tip;
    tip.hidden = false;
    tip.style.left = "0";
    tip.style.left = `${Math.max(0, Math.min(box.left, innerWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${Math.min(box.bottom + 6, innerHeight - tip.offsetHeight)}px`;
  };
  for (const name of ["pointerenter", "focusin"]) marker.addEventListener(name, show);
  for (const name of ["pointerleave", "focusout"]) marker.addEventListener(name, () => (tip.hidden = true));
}

// Sorting. Empty cells go last either way.
const collator = new Intl.Collator("en", { numeric: true });
for (const table of all(".sortable")) {
  all("th", table).forEach((header, column) => header.addEventListener("click", () => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of all("th", table)) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    table.tBodies[0].append(...all("tbody tr", table).sort((first, second) => {
      const [a, b] = [first.cells[column], second.cells[column]];
      if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
      return sign * (a.dataset.key - b.dataset.key || collator.compare(a.textContent, b.textContent));
    }));
  }));
}

// Zooming and moving a graph, through its viewBox.
function viewer(figure) {
  const svg = figure.querySelector("svg"), view = svg.viewBox.baseVal;
  const whole = { x: view.x, y: view.y, width: view.width, height: view.height };
  const scale = () => svg.getScreenCTM().a;
  const move = (x, y) => Object.assign(view, { x: view.x + x / scale(), y: view.y + y / scale() });
  const zoom = (factor) => {
    if (factor === "all") return Object.assign(view, whole);
    const [width, height] = [view.width * factor, view.height * factor];
    Object.assign(view, { x: view.x + (view.width - width) / 2, y: view.y + (view.height - height) / 2, width, height });
  };
  const frame = (element) => {
    const box = element.getBoundingClientRect();
    const corner = new DOMPoint(box.left, box.top).matrixTransform(svg.getScreenCTM().inverse());
    const [width, height] = [box.width / scale(), box.height / scale()];
    Object.assign(view, { x: corner.x, y: corner.y, width, height });
    zoom(Math.max(1.2, 380 / Math.max(width, height)));
  };
  const keys = {
    "+": () => zoom(0.7), "=": () => zoom(0.7), "-": () => zoom(1.4), 0: () => zoom("all"),
    ArrowLeft: () => move(-60, 0), ArrowRight: () => move(60, 0), ArrowUp: () => move(0, -60), ArrowDown: () => move(0, 60),
  };
  figure.addEventListener("keydown", (event) => {
    if (keys[event.key] && !event.ctrlKey && !event.metaKey) { event.preventDefault(); keys[event.key](); }
  });
  figure.addEventListener("pointermove", (event) => event.buttons && move(-event.movementX, -event.movementY));
  figure.addEventListener("wheel", (event) => {
    if (event.ctrlKey || document.activeElement === figure) { event.preventDefault(); zoom(event.deltaY > 0 ? 1.15 : 0.87); }
  }, { passive: false });
  return { figure, zoom, frame };
}

// A source line shows its loop and its machine code. The hottest is chosen at first.
for (const section of all(".kernel")) {
  const rows = all("[data-listing]", section), listings = all(".listing", section);
  const viewers = all(".flow", section).map(viewer);
  let current = viewers[0];
  const choose = (row) => {
    const listing = listings[row.dataset.listing];
    current = viewers[listing.dataset.graph];
    for (const one of listings) one.hidden = one !== listing;
    for (const one of viewers) one.figure.hidden = one !== current;
    for (const one of rows) one.querySelector("button").setAttribute("aria-pressed", one === row);
    for (const one of all(".chosen", section)) one.classList.remove("chosen");
    const targets = listing.dataset.targets.split(" ").map((id) => document.getElementById(id));
    for (const one of [row, ...targets]) one.classList.add("chosen");
    current.frame(targets[0]);
  };
  for (const row of rows) row.addEventListener("click", () => choose(row));
  for (const button of all("[data-zoom]", section)) button.addEventListener("click", () => current.zoom(button.dataset.zoom));
  if (rows.length) choose(rows.reduce((best, row) => (+row.dataset.share > +best.dataset.share ? row : best)));
}

addEventListener("beforeprint", () => all("details").forEach((details) => (details.open = true)));
