// Joins the parts: opens a case, saves its review, and answers the keys.
"use strict";

const PAN_PIXELS = 140;
remember(byId("reviewer"), document.body.dataset.user);
if (!byId("blind").disabled) remember(byId("blind"));

const stage = new Stage();
const worklist = new Worklist(openCase);
const form = new ReviewForm(save);
const outlines = new Outlines(stage.map, rings => form.setOutlines(shown.slide, rings));
const similar = byId("library") && new SimilarStrip(stage, text => showProblem(text, true));
const caseTurns = new Turns(), pictureTurns = new Turns();
// The open case, its pictures as they are asked for, and what is in view.
const shown = {view: undefined, pictures: new Map(), number: 0, slide: 0, spot: -1};

async function openCase(key) {
  if (!key) return;
  outlines.finish();
  document.body.classList.remove("listing");
  worklist.select(key);
  remembered.set("case", key);
  const isLatest = caseTurns.take(), view = await ask(`/cases/${key}`);
  if (isLatest()) await showCase(view);
}

async function showCase(view) {
  const isSame = view.row.key === shown.view?.row.key && view.version === shown.view.version;
  Object.assign(shown, {view, pictures: new Map()}, isSame ? {} : {number: 0, spot: -1});
  worklist.update(view.row);
  byId("case-id").textContent = view.row.id;
  for (const part of new DOMParser().parseFromString(view.html, "text/html").querySelectorAll("[data-for]")) {
    byId(part.dataset.for).replaceChildren(...part.childNodes);
  }
  for (const control of byId("overlay-controls").querySelectorAll("input, select")) {
    remember(control);
    control.addEventListener("input", () => stage.showOverlay());
  }
  const place = number => view.pictures.length > 1 ? `${number + 1} of ${view.pictures.length}: ` : "";
  byId("picture").replaceChildren(...view.pictures.map(({title}, value) => element("option", {value}, place(value) + title)));
  if (!isSame) outlines.show([], false);
  form.show(view, worklist.diagnoses);
  if (!isSame) byId("evidence").replaceChildren();
  byId("evidence").hidden = !view.evidence.length;
  await showPicture(shown.number);
  const groups = await evidenceGroups(view, pictureOf, goToSpot);
  if (view !== shown.view) return;
  byId("evidence").replaceChildren(...groups);
  similar?.show(view);
}

function pictureOf(number) {
  if (!shown.pictures.has(number)) shown.pictures.set(number, ask(`/cases/${shown.view.row.key}/pictures/${number}`));
  return shown.pictures.get(number);
}

async function showPicture(number) {
  const {view} = shown, isLatest = pictureTurns.take();
  outlines.finish();
  // The last case's tissue must never stand beside this case's name.
  byId("field").classList.toggle("waiting", !stage.path?.startsWith(`/cases/${view.row.key}/`));
  if (!view.pictures.length) {
    outlines.show([], false);
    return showProblem("The tables name no slide for this case", false);
  }
  const picture = await pictureOf(number);
  if (!isLatest()) return;
  Object.assign(shown, {number, slide: view.pictures[number].slide});
  byId("picture").value = number;
  showProblem(picture.problem, picture.is_missing);
  outlines.show(picture.can_outline || picture.is_missing ? form.outlines(shown.slide) : [], picture.can_outline);
  const drawn = stage.show(`/cases/${view.row.key}/pictures/${number}`, view.version, picture, view.evidence, goToSpot);
  byId("field").classList.remove("waiting");
  await drawn;
}

function showProblem(text, isMissing) {
  byId("problem").hidden = !text;
  byId("problem").firstChild.textContent = `${text}.`;
  byId("relocate").hidden = !isMissing;
}

async function goToSpot(number) {
  const spot = shown.view.evidence[number];
  if (!spot) return;
  shown.spot = number;
  if (spot.picture !== shown.number) await showPicture(spot.picture);
  const box = stage.picture.evidence[number];  // some feature files give no places
  if (box) stage.goTo(box);
}

async function save(goesOn) {
  outlines.finish();
  const next = worklist.neighbour(1), view = await form.save();
  if (!view) return;
  worklist.update(view.row);
  if (view.row.diagnosis !== CANNOT_TELL && !worklist.diagnoses.includes(view.row.diagnosis)) worklist.diagnoses.push(view.row.diagnosis);
  if (view.row.key !== shown.view.row.key) return;
  await (goesOn && next ? openCase(next) : showCase(view));
}

async function reload() {
  await worklist.load();
  const key = remembered.get("case");
  await openCase(worklist.has(key) ? key : worklist.first);
}

byId("previous").onclick = () => openCase(worklist.neighbour(-1));
byId("next").onclick = () => openCase(worklist.neighbour(1));
byId("picture").onchange = event => showPicture(+event.target.value);
byId("reviewer").onchange = byId("blind").onchange = reload;
byId("show-list").onclick = () => {
  document.body.classList.toggle("listing");
  worklist.select(shown.view?.row.key);
};
byId("show-keys").onclick = () => byId("keys").showModal();
byId("keys").onclick = () => byId("keys").close();
byId("notice").onclick = () => notify("");
// Another tab may have saved, and the batch may have grown.
document.addEventListener("visibilitychange", () => document.hidden || worklist.load());

byId("problem").onsubmit = async event => {
  event.preventDefault();
  await ask("/folders", {body: {folder: byId("folder").value}});
  await reload();
  notify(stage.picture.is_missing ? `It is not under ${byId("folder").value} either.` : "");
};

byId("export").onclick = async () => {
  const {text, cases, left_out: leftOut} = await ask("/sheet", {body: {}});
  if (cases) {
    const href = URL.createObjectURL(new Blob([text], {type: "text/csv"}));
    element("a", {href, download: "reviews.csv"}).click();
  }
  const summary = cases ? `Cases in reviews.csv: ${cases}.` : "No case has a diagnosis yet.";
  notify([summary, ...leftOut.map(why => `Left out ${why}.`)].join("\n"));
};

const stepPicture = step => shown.view.pictures[shown.number + step] && showPicture(shown.number + step);
const pan = (x, y) => stage.map.panBy([x * PAN_PIXELS, y * PAN_PIXELS], {animate: false});
const KEYS = {
  "arrowleft": () => pan(-1, 0),
  "arrowright": () => pan(1, 0),
  "arrowup": () => pan(0, -1),
  "arrowdown": () => pan(0, 1),
  "+": () => stage.map.zoomIn(),
  "=": () => stage.map.zoomIn(),
  "-": () => stage.map.zoomOut(),
  "f": () => stage.fit(),
  "s": () => stage.map.setZoom(0),
  "o": () => byId("overlay")?.click(),
  "e": () => goToSpot((shown.spot + 1) % shown.view.evidence.length),
  "[": () => stepPicture(-1),
  "]": () => stepPicture(1),
  "p": () => byId("previous").click(),
  "n": () => byId("next").click(),
  "d": () => outlines.toggle(),
  "0": () => form.choose(CANNOT_TELL),
  "?": () => byId("keys").showModal(),
};
const DRAWING_KEYS = {
  " ": () => outlines.addCentre(),
  "enter": () => outlines.finish(),
  "backspace": () => outlines.undo(),
  "escape": () => outlines.cancel(),
};

/** Whether the control that has the focus needs this key itself. */
function isForControl({target, key}) {
  if (target.matches("textarea, input:not([type=radio], [type=checkbox], [type=range])")) return true;
  return key.startsWith("Arrow") && target.matches("select, [type=range], [type=radio]:focus-visible");
}

addEventListener("keydown", event => {
  const key = event.key?.toLowerCase();
  if (!key || !shown.view || document.querySelector("dialog[open]")) return;
  if (key === "enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    return save(true);
  }
  if (key === "escape") event.target.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || isForControl(event)) return;
  const choice = /^[1-9]$/.test(key) && form.choices[key - 1];
  const action = choice ? () => form.choose(choice.value) : (outlines.isDrawing && DRAWING_KEYS[key]) || KEYS[key];
  if (!action) return;
  event.preventDefault();
  action();
});

reload();
