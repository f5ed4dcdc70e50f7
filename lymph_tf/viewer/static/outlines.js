// Draws outlines of tumour with a mouse, a pen, a finger or the keyboard.
"use strict";

const OUTLINE = {color: "#00e0e0", weight: 3, fillOpacity: .06, className: "outline"};
const STROKE_PIXELS = 12;  // a shorter movement is a click that slipped
const STEP_PIXELS = 3;  // between the points of a freehand line

class Outlines {
  isDrawing = false;
  #map;
  #onChange;
  #rings = [];
  #shapes = L.layerGroup();
  #points = [];
  #line = L.polyline([], {...OUTLINE, className: "", interactive: false});
  #corners = L.layerGroup();
  #stroke;  // while a pointer is down: its id, how far it has gone, and the points before it

  constructor(map, onChange) {
    [this.#map, this.#onChange] = [map, onChange];
    for (const layer of [this.#shapes, this.#line, this.#corners]) layer.addTo(map);
    byId("draw").onclick = () => this.toggle();
    byId("undo").onclick = () => this.undo();
    byId("map").addEventListener("pointerdown", event => this.#press(event));
    addEventListener("pointermove", event => this.#drag(event));
    addEventListener("pointerup", event => this.#release(event));
    addEventListener("pointercancel", () => this.#dropStroke());
  }

  /** Show a slide's outlines, which are lists of [x, y] in level-0 pixels. */
  show(rings, canDraw) {
    this.#rings = rings;
    byId("draw").disabled = !canDraw;
    byId("draw").title = canDraw ? "" : "Outlines need a whole slide with one scan";
    this.cancel();
  }

  toggle() {
    if (this.isDrawing) return this.finish();
    this.isDrawing = !byId("draw").disabled;
    this.#draw();
  }

  finish() {
    if (this.#points.length >= 3) this.#change([...this.#rings, this.#points]);
    this.cancel();
  }

  cancel() {
    [this.isDrawing, this.#points, this.#stroke] = [false, [], undefined];
    this.#draw();
  }

  undo() {
    if (this.#points.length) this.#points.pop();
    else if (this.#rings.length) this.#change(this.#rings.slice(0, -1));
    this.#draw();
  }

  addCentre() {
    this.#add(this.#map.getSize().divideBy(2));
    this.#draw();
  }

  #change(rings) {
    this.#rings = rings;
    this.#onChange(rings);
  }

  #add(onScreen) {
    const {lng, lat} = this.#map.containerPointToLatLng(onScreen);
    this.#points.push([lng, lat].map(value => +value.toFixed(2)));
    this.#line.setLatLngs(this.#points.map(toPoint));
  }

  #press(event) {
    if (!this.isDrawing || event.button) return;
    if (this.#stroke || !event.isPrimary) return this.#dropStroke();  // two fingers move and zoom
    const at = this.#map.mouseEventToContainerPoint(event);
    const start = this.#points.length >= 3 && this.#map.latLngToContainerPoint(toPoint(this.#points[0]));
    if (start && start.distanceTo(at) < STROKE_PIXELS) return this.finish();
    this.#stroke = {id: event.pointerId, at, length: 0, before: this.#points.length};
    this.#add(at);
  }

  #drag(event) {
    const stroke = this.#stroke, at = this.#map.mouseEventToContainerPoint(event);
    if (stroke?.id !== event.pointerId || at.distanceTo(stroke.at) < STEP_PIXELS) return;
    stroke.length += at.distanceTo(stroke.at);
    stroke.at = at;
    this.#add(at);
  }

  #release(event) {
    if (this.#stroke?.id !== event.pointerId) return;
    const {length, before} = this.#stroke;
    this.#stroke = undefined;
    if (length < STROKE_PIXELS) this.#points.length = before + 1;
    else if (!before) return this.finish();
    this.#draw();
  }

  #dropStroke() {
    if (!this.#stroke) return;
    this.#points.length = this.#stroke.before;
    this.#stroke = undefined;
    this.#draw();
  }

  #draw() {
    const {isDrawing} = this;
    for (const handler of [this.#map.dragging, this.#map.doubleClickZoom]) {
      if (isDrawing) handler.disable();
      else handler.enable();
    }
    byId("field").classList.toggle("drawing", isDrawing);
    Object.assign(byId("draw"), {ariaPressed: isDrawing, textContent: isDrawing ? "Finish" : "Outline tumour"});
    byId("drawing-hint").hidden = !isDrawing;
    byId("undo").hidden = !this.#points.length && !this.#rings.length;
    this.#line.setLatLngs(this.#points.map(toPoint));
    this.#corners.clearLayers();
    for (const point of [this.#points[0], this.#points.at(-1)].filter(Boolean)) {
      L.circleMarker(toPoint(point), {radius: 5, color: "#111", weight: 1, fillColor: OUTLINE.color, fillOpacity: 1, interactive: false}).addTo(this.#corners);
    }
    this.#shapes.clearLayers();
    for (const ring of this.#rings) this.#shape(ring).addTo(this.#shapes);
  }

  #shape(ring) {
    const remove = element("button", {}, "Remove this outline");
    remove.onclick = () => {
      this.#change(this.#rings.filter(other => other !== ring));
      this.#draw();
    };
    const options = {...OUTLINE, smoothFactor: .3, interactive: !this.isDrawing};
    // Only its line answers a click, so that a double-click inside it still zooms.
    return L.polygon(ring.map(toPoint), options).bindPopup(remove, {closeButton: false, autoPan: false});
  }
}
