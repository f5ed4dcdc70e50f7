// The slide, with its scale bar, its locator and its overlay.
"use strict";

// Zoom 0 shows one pixel of the scan in one of the page, so a Leaflet point is a level-0 pixel.
const PIXELS = L.extend({}, L.CRS.Simple, {transformation: new L.Transformation(1, 0, 1, 0)});
const CLOSEST = 2, FARTHEST = -20, LOCATOR_AREA = 150 * 130, LOCATOR_LEAST = 36;
const toPoint = ([x, y]) => L.latLng(y, x);
const toBounds = ([x, y, width, height]) => L.latLngBounds([y, x], [y + height, x + width]);

class Stage {
  map = L.map("map", {
    crs: PIXELS, zoomSnap: .25, minZoom: FARTHEST, maxZoom: CLOSEST, zoomControl: false,
    attributionControl: false, keyboard: false, fadeAnimation: false,
  }).setView([0, 0], 0);
  picture;  // as the server describes it
  path;
  #locator = L.map("locator", {
    crs: PIXELS, zoomSnap: 0, minZoom: FARTHEST, zoomControl: false, attributionControl: false, keyboard: false,
    dragging: false, touchZoom: false, scrollWheelZoom: false, doubleClickZoom: false, boxZoom: false,
  }).setView([0, 0], 0);
  #seen = L.rectangle([[0, 0], [1, 1]], {color: "#d5202c", weight: 2, fill: false, interactive: false}).addTo(this.#locator);
  #identity;
  #layers = [];
  #marks = L.layerGroup().addTo(this.map);
  #overlay;
  #overlayName;
  #overlayTurns = new Turns();
  #isFitted = true;

  constructor() {
    this.map.createPane("scores").style.zIndex = 250;  // between the tissue and the outlines
    this.map.on("move zoom", () => this.#follow());
    this.map.on("moveend", () => this.#isFitted = this.map.getZoom() <= this.#fitZoom());
    new ResizeObserver(() => this.#resize()).observe(byId("map"));
    byId("zoom-in").onclick = () => this.map.zoomIn();
    byId("zoom-out").onclick = () => this.map.zoomOut();
    byId("fit").onclick = () => this.fit();
    byId("full").onclick = () => this.map.setZoom(0);
    const point = event => {
      if (event.buttons) this.map.panTo(this.#locator.mouseEventToLatLng(event), {animate: false});
    };
    byId("locator").onpointerdown = byId("locator").onpointermove = point;
  }

  /** Show a picture. Its view stays if it is the one that shows already. */
  show(path, version, picture, spots, onSpot) {
    const identity = JSON.stringify([path, version, picture.area, picture.has_pixels]);
    Object.assign(this, {path, picture});
    if (identity !== this.#identity) this.#replaceTissue(version);
    this.#identity = identity;
    this.#marks.clearLayers();
    for (const [number, box] of Object.entries(picture.evidence)) this.#mark(+number, box, spots[number], onSpot);
    this.#overlayName = undefined;
    return this.showOverlay();
  }

  fit() {
    this.map.setView(toBounds(this.picture.area).getCenter(), this.#fitZoom(), {animate: false});
  }

  /** Go to a tile, as close as scan resolution if it fits. */
  goTo(box) {
    const bounds = toBounds(box), closest = Math.max(0, Math.log2(224 / box[2]));
    this.map.setView(bounds.getCenter(), Math.min(closest, this.map.getBoundsZoom(bounds.pad(.1))), {animate: false});
  }

  /** Apply the overlay's controls. */
  async showOverlay() {
    const name = applyOverlay();
    this.map.getPane("markerPane").hidden = !name;
    this.#marks.eachLayer(mark => mark.setStyle?.({stroke: !!name}));
    if (name === this.#overlayName) return;
    this.#overlayName = name;
    const isLatest = this.#overlayTurns.take();
    this.#overlay?.remove();
    this.#overlay = undefined;
    this.#follow();
    if (!name) return;
    const rows = new Float32Array(await (await send(`${this.path}/layers/${name}`)).arrayBuffer());
    if (!isLatest()) return;
    const options = {pane: "scores", bounds: toBounds(this.picture.area).pad(.1), minZoom: FARTHEST};
    this.#overlay = new TileOverlay(rows, options).addTo(this.map);
    this.#follow();
  }

  #fitZoom() {
    if (!this.picture) return 0;
    const {x, y} = this.map.getSize(), [, , width, height] = this.picture.area;
    return Math.max(FARTHEST, Math.min(CLOSEST, Math.floor(4 * Math.log2(Math.min(x / width, y / height))) / 4));
  }

  #replaceTissue(version) {
    for (const layer of [...this.#layers, this.#overlay]) layer?.remove();
    const {area, full_zoom: full, annotation} = this.picture, bounds = toBounds(area);
    this.map.options.minZoom = FARTHEST;
    this.fit();
    this.map.setMinZoom(this.#fitZoom() - 1);
    this.#shapeLocator();
    const url = address(`${this.path}/tiles/{z}/{x}/{y}`, {version});
    const options = {bounds, zoomOffset: full, minZoom: FARTHEST, minNativeZoom: -full, maxNativeZoom: 0};
    const outline = {color: "#333", weight: 1.5, dashArray: "2 5", fill: false, interactive: false};
    this.#layers = [
      L.tileLayer(url, {...options, updateWhenIdle: false, updateWhenZooming: false}).addTo(this.map),
      L.tileLayer(url, options).addTo(this.#locator),
      ...annotation.map(ring => L.polygon(ring.map(toPoint), outline).addTo(this.map)),
    ];
  }

  #mark(number, box, spot, onSpot) {
    const line = {color: "#111", weight: 2, dashArray: spot.supports ? null : "6 4", fill: false, interactive: false};
    const label = element("b", {className: `number ${spot.supports ? "" : "against"}`}, number + 1);
    const icon = L.divIcon({html: label, className: "", iconSize: [20, 18], iconAnchor: [0, 0]});
    L.rectangle(toBounds(box), line).addTo(this.#marks);
    L.marker(toPoint(box), {icon, keyboard: false}).on("click", () => onSpot(number)).addTo(this.#marks);
  }

  /** Give the locator the picture's shape: a needle core gets a long one, and never a sliver. */
  #shapeLocator() {
    const [, , width, height] = this.picture.area, room = this.map.getSize().multiplyBy(.6);
    const scale = Math.min(Math.sqrt(LOCATOR_AREA / width / height), room.x / width, room.y / height);
    const [across, down] = [width, height].map(side => `${Math.round(Math.max(LOCATOR_LEAST, side * scale))}px`);
    Object.assign(byId("locator").style, {width: across, height: down});
    this.#locator.invalidateSize({animate: false});
    this.#locator.setView(toBounds(this.picture.area).getCenter(), Math.log2(scale), {animate: false});
    this.#follow();
  }

  #resize() {
    const wasFitted = this.#isFitted;
    this.map.invalidateSize({animate: false});
    if (!this.picture) return;
    this.map.options.minZoom = this.#fitZoom() - 1;
    if (wasFitted) this.fit();
    this.#shapeLocator();
  }

  #follow() {
    const zoom = this.map.getZoom();
    this.#seen.setBounds(this.map.getBounds());
    setScaleBar(document.querySelector("#field > .scale"), this.picture?.mpp * this.map.getSize().x / 2 ** zoom, 1 / 5);
    byId("map").classList.toggle("in-colour", !this.#overlay || this.#overlay.isOutlined(zoom));
  }
}
