// The rows of tiles under the slide: the model's evidence, and the library's closest matches.
"use strict";

const SETTLED_MS = 350;  // the library is asked once the view has stood still this long

/** Make a tile's figure. Without `source` it has no picture. */
function tileFigure(source, microns, caption, onClick) {
  const button = element("button", {className: "picture"}), figure = element("figure", {}, button, element("figcaption", {}, ...caption));
  figure.title = button.ariaLabel = figure.textContent;
  button.onclick = onClick ?? (() => enlarge(figure));
  if (source) {
    const bar = element("span", {className: "scale"});
    setScaleBar(bar, microns, 1 / 2);
    button.append(element("img", {src: source, alt: ""}), bar);
  }
  return figure;
}

function cropAddress(path, [x, y, width, height]) {
  return address(`${path}/crop`, {x, y, width, height});
}

function group(heading, ...content) {
  return element("div", {className: "group"}, element("h3", {}, heading), element("div", {}, ...content));
}

/** List a case's evidence. `pictureOf` gives the server's description of a picture. */
async function evidenceGroups(view, pictureOf, onSpot) {
  const figures = await Promise.all(view.evidence.map(async (spot, number) => {
    const picture = await pictureOf(spot.picture), box = picture.evidence[number];
    const source = box && picture.has_pixels && cropAddress(`/cases/${view.row.key}/pictures/${spot.picture}`, box);
    const label = element("b", {className: `number ${spot.supports ? "" : "against"}`}, number + 1);
    const caption = spot.supports ? ` ${spot.score}` : ` ${spot.name} ${spot.score}`;
    return tileFigure(source, picture.mpp * box?.[2], [label, caption], () => onSpot(number));
  }));
  return [["For", true], ["Against", false]].flatMap(([side, supports]) => {
    const own = figures.filter((_, number) => view.evidence[number].supports === supports);
    return own.length ? [group(`${side} ${view.row.leading}`, ...own)] : [];
  });
}

class SimilarStrip {
  #stage;
  #onMissing;
  #view;
  #timer;
  #tileTurns = new Turns();
  #caseTurns = new Turns();
  #square = L.rectangle([[0, 0], [0, 0]], {color: "#fff", weight: 2, dashArray: "4 4", fill: false, interactive: false});

  constructor(stage, onMissing) {
    [this.#stage, this.#onMissing] = [stage, onMissing];
    stage.map.on("moveend", () => this.#showTilesSoon());
  }

  async show(view) {
    this.#view = view;
    const isLatest = this.#caseTurns.take();
    byId("library").hidden = view.is_hidden;
    this.#square.remove();
    byId("similar-tiles").replaceChildren();
    byId("similar-cases").replaceChildren(group("Similar labelled cases", element("p", {className: "note"}, "Comparing…")));
    this.#showTilesSoon();
    if (view.is_hidden) return;
    const content = await this.#orWhyNot(async () => this.#figures(await ask(`/cases/${view.row.key}/similar`)));
    if (isLatest()) byId("similar-cases").replaceChildren(group("Similar labelled cases", ...content));
  }

  #showTilesSoon() {
    clearTimeout(this.#timer);
    const isLatest = this.#tileTurns.take();
    if (this.#view && !this.#view.is_hidden) this.#timer = setTimeout(() => this.#showTiles(isLatest), SETTLED_MS);
  }

  async #showTiles(isLatest) {
    const {path, picture, map} = this.#stage, {lng, lat} = map.getCenter();
    const content = await this.#orWhyNot(async () => {
      const {box, matches} = await ask(`${path}/similar`, {query: {x: Math.max(0, lng), y: Math.max(0, lat)}});
      if (isLatest()) this.#square.setBounds(toBounds(box)).addTo(map);
      const own = tileFigure(picture.has_pixels && cropAddress(path, box), picture.mpp * box[2], ["In view"]);
      own.classList.add("in-view");
      return [own, ...await this.#figures(matches)];
    });
    if (isLatest()) byId("similar-tiles").replaceChildren(group("Similar tiles, with their cases' labels", ...content));
  }

  async #orWhyNot(find) {
    return find().catch(error => [element("p", {className: "note"}, `None: ${error.message}`)]);
  }

  #figures(matches) {
    return Promise.all(matches.map(async ({case_id: id, label, similarity, tile}) => {
      const about = tile === null ? {} : await ask(`/library/${tile}/about`);
      if (about.is_missing) this.#onMissing(`The library's slide ${about.problem}`);
      const source = tile !== null && !about.problem && address(`/library/${tile}`);
      const caption = [element("b", {}, label), " ", element("br"), `${similarity.toFixed(2)} · ${id}`];
      return tileFigure(source, about.microns, caption);
    }));
  }
}
