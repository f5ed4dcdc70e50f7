"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

for (const table of all("table.sortable")) {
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
    };
  });
}

document.querySelector("#filter")?.addEventListener("input", event => {
  const wanted = event.target.value.toLowerCase();
  for (const row of all("#cases tbody tr")) row.hidden = !row.textContent.toLowerCase().includes(wanted);
});

function showLayer() {
  const layer = document.querySelector("#overlay").checked ? document.querySelector("#layer").value : "";
  for (const item of all("[data-layer]")) item.hidden = item.dataset.layer !== layer;
  document.body.style.setProperty("--fade", document.querySelector("#fade").value / 100);
}
for (const control of all(".controls input, .controls select")) control.oninput = showLayer;
if (document.querySelector("#layer")) showLayer();

for (const viewer of all(".viewer")) {
  const stack = viewer.querySelector(".stack"), bar = viewer.querySelector(".scale");
  let zoom = 1, x = 0, y = 0;  // x and y are shares of the viewer's size
  const draw = () => {
    [x, y] = [x, y].map(value => Math.min(0, Math.max(1 - zoom, value)));
    stack.style.transform = `translate(${100 * x}%, ${100 * y}%) scale(${zoom})`;
    if (!bar) return;
    const across = viewer.dataset.microns / zoom, power = 10 ** Math.floor(Math.log10(across / 4));
    const length = power * [5, 2, 1].find(step => step * power <= across / 4);
    bar.style.width = `${100 * length / across}%`;
    bar.textContent = length >= 1000 ? `${length / 1000} mm` : `${length} µm`;
  };
  const zoomAt = (factor, atX = .5, atY = .5) => {
    factor = Math.min(32, Math.max(1, zoom * factor)) / zoom;
    [zoom, x, y] = [zoom * factor, atX - (atX - x) * factor, atY - (atY - y) * factor];
    draw();
  };
  const zoomAtPointer = (factor, event) => {
    const box = viewer.getBoundingClientRect();
    zoomAt(factor, (event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height);
  };
  for (const button of all("button", viewer)) button.onclick = () => zoomAt(+button.dataset.zoom);
  viewer.addEventListener("wheel", event => {
    if (zoom === 1 && event.deltaY > 0) return;  // the page scrolls on
    event.preventDefault();
    zoomAtPointer(event.deltaY < 0 ? 1.25 : .8, event);
  }, {passive: false});
  stack.ondblclick = event => zoomAtPointer(2, event);
  stack.onpointerdown = event => stack.setPointerCapture(event.pointerId);
  stack.onpointermove = event => {
    if (!event.buttons) return;
    x += event.movementX / viewer.clientWidth;
    y += event.movementY / viewer.clientHeight;
    draw();
  };
  draw();
}
