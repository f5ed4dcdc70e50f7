// What a case's page and the workbench both do with a picture of tissue.
"use strict";

/** Return a round length that is at most `most` microns, and its label. */
function roundLength(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  const microns = power * [5, 2, 1].find(step => step * power <= most * 1.000001);
  return {microns, label: microns >= 1000 ? `${microns / 1000} mm` : `${+microns.toPrecision(1)} µm`};
}

/** Size a scale bar that lies in a picture `across` microns wide. */
function setScaleBar(bar, across, share = 1 / 4) {
  bar.hidden = !(across > 0);
  if (bar.hidden) return;
  const {microns, label} = roundLength(across * share);
  bar.style.width = `${100 * microns / across}%`;
  bar.textContent = label;
}

/** Apply the overlay's controls to the page, and return the name of the layer that shows. */
function applyOverlay() {
  const [shown, menu, slider] = ["overlay", "layer", "opacity"].map(id => document.getElementById(id));
  const layer = shown?.checked ? menu.value : "";
  const opacity = layer ? slider.value / 100 : 0;
  // The tissue turns grey sooner than the overlay turns opaque, so that hues match the legend.
  const grey = layer && "greys" in menu.selectedOptions[0].dataset ? Math.min(1, 4 * opacity) : 0;
  for (const item of document.querySelectorAll("[data-layer]")) item.hidden = item.dataset.layer !== layer;
  document.body.style.setProperty("--opacity", opacity);
  document.body.style.setProperty("--grey", grey);
  return layer;
}

/** Show a copy of a figure as large as the window allows. Any click or Escape closes it. */
function enlarge(figure) {
  const dialog = Object.assign(document.createElement("dialog"), {className: "enlarged"});
  const copy = figure.cloneNode(true);
  copy.removeAttribute("id");
  dialog.append(copy);
  dialog.onclick = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}
