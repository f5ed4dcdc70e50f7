// The list of cases, with its filter, its order and the agreement so far.
"use strict";

const natural = new Intl.Collator(undefined, {numeric: true}).compare;
const SHOWN = {
  all: () => true,
  open: row => !row.diagnosis,
  done: row => row.diagnosis,
  doubtful: row => row.status !== "called",
  differ: row => row.agrees === false,
};
const ORDERS = {
  doubt: () => 0,  // as the server sends them
  id: (a, b) => natural(a.id, b.id),
  leading: (a, b) => natural(a.leading, b.leading),
  time: (a, b) => natural(b.time, a.time),
};

class Worklist {
  #rows = [];
  #buttons = new Map();
  #listed = [];
  #current;
  diagnoses = [];

  constructor(open) {
    for (const control of ["filter", "show", "order"].map(byId)) {
      remember(control);
      control.addEventListener("input", () => this.#draw());
    }
    byId("rows").onclick = event => {
      const button = event.target.closest("button");
      if (button) open(button.value);
    };
  }

  async load() {
    ({cases: this.#rows, diagnoses: this.diagnoses} = await ask("/cases"));
    this.#buttons = new Map(this.#rows.map(row => [row.key, caseButton(row)]));
    this.#draw();
  }

  has(key) {
    return this.#buttons.has(key);
  }

  get first() {
    return (this.#listed[0] ?? this.#rows[0]).key;
  }

  /** Return the listed case that is `step` places from the open one, if there is one. */
  neighbour(step) {
    const ordered = this.#ordered(), listed = new Set(this.#listed);
    if (step < 0) ordered.reverse();
    const place = ordered.findIndex(row => row.key === this.#current);
    return ordered.slice(place + 1).find(row => listed.has(row))?.key;
  }

  select(key) {
    this.#buttons.get(this.#current)?.removeAttribute("aria-current");
    this.#current = key;
    this.#buttons.get(key)?.setAttribute("aria-current", "true");
    this.#buttons.get(key)?.scrollIntoView({block: "nearest"});
  }

  update(row) {
    const known = this.#rows.find(other => other.key === row.key);
    if (!known || Object.keys(row).every(name => row[name] === known[name])) return;
    this.#buttons.set(row.key, caseButton(Object.assign(known, row)));
    this.#draw();
  }

  #ordered() {
    return [...this.#rows].sort(ORDERS[byId("order").value]);
  }

  #draw() {
    const wanted = byId("filter").value.toLowerCase(), list = byId("rows"), scrolled = list.scrollTop;
    const text = row => [row.id, row.status, row.leading, row.reason, row.diagnosis].join("\n").toLowerCase();
    this.#listed = this.#ordered().filter(row => SHOWN[byId("show").value](row) && text(row).includes(wanted));
    const buttons = document.createDocumentFragment();
    for (const row of this.#listed) buttons.append(this.#buttons.get(row.key));
    list.replaceChildren(this.#listed.length ? buttons : element("p", {className: "note"}, "No case matches."));
    list.scrollTop = scrolled;
    this.select(this.#current);
    byId("agreement").textContent = agreement(this.#rows);
  }
}

function caseButton(row) {
  const mark = {true: "✓", false: "≠", null: "•"}[row.agrees];
  const model = [row.leading && `${row.leading} ${row.support}`, row.reason].filter(Boolean).join(" · ");
  return element("button", {value: row.key, title: [row.id, model].join("\n")},
    element("span", {className: "line"},
      element("b", {}, row.id),
      row.status ? element("span", {className: `badge ${row.status}`}, row.status) : ""),
    element("small", {}, model),
    element("small", {className: `own ${row.agrees === false ? "differs" : ""}`}, row.diagnosis ? `${mark} ${row.diagnosis}` : ""));
}

function agreement(rows) {
  const compared = rows.filter(row => row.agrees !== null), calls = compared.filter(row => row.status === "called");
  const tally = some => `${some.filter(row => row.agrees).length} of ${some.length}`;
  let text = `Reviewed ${rows.filter(row => row.diagnosis).length} of ${rows.length}.`;
  if (compared.length) text += ` You agree with the leading class in ${tally(compared)}`;
  if (calls.length) text += `, and with ${tally(calls)} calls`;
  return compared.length ? `${text}.` : text;
}
