// The reviewer's verdict on the open case, and the list of earlier ones.
"use strict";

const CANNOT_TELL = "cannot tell";

class ReviewForm {
  #view;  // the case, as the server describes it
  #draft;
  #isSaving = false;

  constructor(save) {
    byId("review").onsubmit = event => {
      event.preventDefault();
      save(event.submitter?.id === "save-next");
    };
    byId("diagnoses").onchange = event => this.choose(event.target.value);
    byId("other").oninput = () => {
      for (const choice of this.choices) choice.checked = false;
      this.#edit({diagnosis: byId("other").value});
    };
    byId("comment").oninput = () => this.#edit({comment: byId("comment").value});
  }

  get choices() {
    return [...byId("diagnoses").querySelectorAll("input")];
  }

  /** Show a case's unsaved draft, or else this reviewer's last review of its slides. */
  show(view, diagnoses) {
    this.#view = view;
    const last = view.entries.find(entry => entry.is_own);
    const {diagnosis = "", comment = "", outlines = {}} = last ?? {};
    const unsaved = JSON.parse(sessionStorage.getItem(this.#draftKey));
    this.#draft = unsaved ?? {diagnosis, comment, outlines, after: last?.number ?? 0};
    const names = [...new Set([...diagnoses, ...(last ? [last.diagnosis] : [])])].filter(name => name !== CANNOT_TELL);
    byId("diagnoses").replaceChildren(...[...names, CANNOT_TELL].map(value =>
      element("label", {}, element("input", {type: "radio", name: "diagnosis", value}), value)));
    this.#showDiagnosis();
    byId("comment").value = this.#draft.comment;
    if (unsaved) this.#tell("Not saved yet.", "review");
    else if (last && !last.is_current) this.#tell("This case's slides have changed since your review. Look again, and save.", "review");
    else this.#tell(last ? "Saved." : "", "called");
    const heading = view.entries.length ? [element("h2", {}, "Reviews")] : [];
    byId("entries").replaceChildren(...heading, ...view.entries.map(describeEntry));
  }

  choose(diagnosis) {
    this.#edit({diagnosis});
    this.#showDiagnosis();
  }

  outlines(slide) {
    return this.#draft.outlines[slide] ?? [];
  }

  setOutlines(slide, rings) {
    this.#edit({outlines: {...this.#draft.outlines, [slide]: rings}});
  }

  /** Record the draft. Return the case as it then stands, or nothing if it was not saved. */
  async save() {
    if (this.#isSaving) return;
    if (!this.#draft.diagnosis.trim()) return this.#tell(`Choose a diagnosis, or “${CANNOT_TELL}”.`, "failed");
    if (!this.#draft.request) {
      if (this.#view.entries.find(entry => entry.is_own)?.is_current) return this.#view;  // nothing has changed
      this.#edit({});
    }
    const draft = this.#draft, key = this.#draftKey, {row, version} = this.#view;
    this.#isSaving = true;
    this.#tell("Saving…", "review");
    try {
      const view = await ask(`/cases/${row.key}/reviews`, {body: {...draft, version}});
      if (JSON.parse(sessionStorage.getItem(key))?.request === draft.request) sessionStorage.removeItem(key);
      const between = view.entries.filter(entry => entry.is_own && entry.number > draft.after)[1];
      notify(between ? `${row.id} was saved as “${between.diagnosis}” in another tab. Both entries are kept, and this later one counts.` : "");
      return view;
    } catch (error) {
      if (this.#view.row.key === row.key) this.#tell(`Not saved. ${error.message}`, "failed");
      else notify(`${row.id} was not saved. ${error.message}`);
    } finally {
      this.#isSaving = false;
    }
  }

  get #draftKey() {
    return remembered.key(`draft ${byId("reviewer").value} ${this.#view.row.key} ${this.#view.version}`);
  }

  #edit(change) {
    this.#draft = {...this.#draft, ...change, request: crypto.randomUUID()};
    sessionStorage.setItem(this.#draftKey, JSON.stringify(this.#draft));
    this.#tell("Not saved yet.", "review");
  }

  #showDiagnosis() {
    const {diagnosis} = this.#draft;
    for (const choice of this.choices) choice.checked = choice.value === diagnosis;
    byId("other").value = this.choices.some(choice => choice.checked) ? "" : diagnosis;
  }

  #tell(textContent, className) {
    Object.assign(byId("saved"), {textContent, className});
  }
}

function describeEntry(entry) {
  const outlines = Object.values(entry.outlines).flat().length;
  const facts = [
    entry.reviewer,
    new Date(entry.time).toLocaleString(undefined, {dateStyle: "medium", timeStyle: "short"}),
    entry.blind && "blind",
    outlines && (outlines === 1 ? "1 outline" : `${outlines} outlines`),
    !entry.is_current && "before its slides changed",
  ];
  return element("p", {className: "entry"},
    element("b", {}, entry.diagnosis), " ", element("small", {}, facts.filter(Boolean).join(" · ")),
    element("span", {}, entry.comment));
}
