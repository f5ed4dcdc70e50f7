// Talks to the server, and keeps the reviewer's choices between visits.
"use strict";

const byId = id => document.getElementById(id);

/** Make an element. Text is only ever set as text. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function notify(text) {
  byId("notice").textContent = text;
  byId("notice").hidden = !text;
}

/** Values that outlive the page. A tab prefers its own, so that two tabs keep two places. */
const remembered = {
  key: name => `${document.body.dataset.folder} ${name}`,
  get(name, otherwise) {
    const text = sessionStorage.getItem(this.key(name)) ?? localStorage.getItem(this.key(name));
    return JSON.parse(text) ?? otherwise;
  },
  set(name, value) {
    for (const storage of [sessionStorage, localStorage]) storage.setItem(this.key(name), JSON.stringify(value));
  },
};

/** Restore a control, and store each change of it. */
function remember(control, otherwise) {
  const property = control.type === "checkbox" ? "checked" : "value", before = control[property];
  control[property] = remembered.get(control.id, otherwise ?? before);
  if (control.selectedIndex === -1) control[property] = before;  // this case lacks that choice
  control.addEventListener("input", () => remembered.set(control.id, control[property]));
}

function address(path, query = {}) {
  const token = new URLSearchParams(location.search).get("token");
  const who = {reviewer: byId("reviewer").value, blind: byId("blind").checked};
  return `${path}?${new URLSearchParams({token, ...who, ...query})}`;
}

/** Send a request, as a POST if it has a body. A failure throws a message for the reviewer. */
async function send(path, {query, body} = {}) {
  const post = body && {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)};
  const response = await fetch(address(path, query), post).catch(() => {
    throw new Error("The workbench has stopped. Start it again with lymph-tf view, and open its new address in this tab.");
  });
  if (response.ok) return response;
  const type = response.headers.get("Content-Type") ?? "";
  if (type.includes("json")) throw new Error((await response.json()).error);
  throw new Error(type.includes("plain") ? await response.text() : `That failed (${response.statusText}). Reload the page.`);
}

const ask = async (path, options) => (await send(path, options)).json();

/** Numbers the runs of one task, so that a slow answer cannot replace a later one. */
class Turns {
  #count = 0;

  /** Start a run, and return a test of whether it is still the latest. */
  take() {
    const own = ++this.#count;
    return () => own === this.#count;
  }
}

addEventListener("unhandledrejection", event => {
  event.preventDefault();
  notify(event.reason.message);
});
