// Filters the list of cases. The choice lives in the address, so links and Back both apply it.
(() => {
  "use strict";
  const [show, find, shown] = ["show", "find", "shown"].map(id => document.getElementById(id));
  const rows = [...document.querySelectorAll("#scored-cases tbody tr")];
  const choice = () => new URLSearchParams(location.hash.slice(1));

  function apply() {
    const chosen = choice(), kind = chosen.get("show") ?? "every", isCell = chosen.has("label");
    show.value = kind;
    find.value = chosen.get("find") ?? "";
    const words = find.value.toLowerCase();
    for (const row of rows) {
      const kinds = row.dataset.is.split(" ");
      const inCell = kinds.includes("counted") && ["label", "answer"].every(key => row.dataset[key] === chosen.get(key));
      row.hidden = !kinds.includes(kind) || (isCell && !inCell) || !row.textContent.toLowerCase().includes(words);
    }
    const count = rows.filter(row => !row.hidden).length;
    shown.textContent = `Showing ${count} of ${rows.length}${isCell ? ": one cell of the confusion matrix" : ""}. `;
    if (count < rows.length) {
      shown.append(Object.assign(document.createElement("a"), {href: "#show=every", textContent: "Show every case"}));
    }
  }

  function choose(chosen) {
    history.replaceState(null, "", `#${chosen}`);
    apply();
  }

  const goToList = () => document.getElementById("case-list").scrollIntoView();
  show.onchange = () => choose(new URLSearchParams({show: show.value, find: find.value}));
  find.oninput = () => choose(new URLSearchParams({...Object.fromEntries(choice()), find: find.value}));
  addEventListener("pageshow", apply);
  addEventListener("hashchange", apply);
  document.addEventListener("click", event => {
    if (event.target.closest('a[href^="#show="]')) setTimeout(() => { apply(); goToList(); });
  });
})();
