"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

for (const [place, table] of all("table.sortable").entries()) {
  const body = table.tBodies[0], heads = all("thead th", table);
  const words = new Intl.Collator(undefined, {numeric: true});
  heads.forEach((head, column) => {
    head.tabIndex = 0;
    head.onkeydown = event => event.key === "Enter" && head.click();
    head.onclick = () => {
      const sign = head.ariaSort === "ascending" ? -1 : 1;
      heads.forEach(other => other.removeAttribute("aria-sort"));
      head.ariaSort = sign > 0 ? "ascending" : "descending";
      const rows = [...body.rows].map(row => [row.cells[column].textContent, row]);
      rows.sort((a, b) => sign * words.compare(a[0], b[0]));
      body.replaceChildren();
      rows.forEach(([, row]) => body.append(row));
      history.replaceState({...history.state, [place]: {column, sign}}, "");
    };
  });
  const before = history.state?.[place];  // the order that it had when the reader left
  if (before) {
    heads[before.column].ariaSort = before.sign > 0 ? "descending" : "ascending";
    heads[before.column].click();
  }
}

const filter = document.querySelector("#filter");
function applyFilter() {
  const wanted = filter.value.toLowerCase();
  for (const row of all("#cases tbody tr")) row.hidden = !row.textContent.toLowerCase().includes(wanted);
}
if (filter) {
  filter.oninput = applyFilter;
  // After Back, a browser restores the text only once this script has run.
  addEventListener("pageshow", () => setTimeout(applyFilter));
}
