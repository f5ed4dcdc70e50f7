// Paints the model's tiles over the slide.
"use strict";

const OUTLINED_FROM = 110;  // pixels a tile on the screen: from here cells show, and must not be tinted
const VALUES = 5;  // for each tile: x, y, width, height and colour

const TileOverlay = L.GridLayer.extend({
  /** `rows` holds the tiles in level-0 pixels, which are the page's own at zoom 0. */
  initialize(rows, options) {
    this.rows = rows;
    L.setOptions(this, options);
  },

  isOutlined(zoom) {
    return this.rows[2] * 2 ** Math.round(zoom) >= OUTLINED_FROM;
  },

  createTile({x, y, z}) {
    const side = this.getTileSize().x, scale = 2 ** z, rows = this.rows;
    const canvas = element("canvas", {width: side, height: side}), pen = canvas.getContext("2d");
    const isOutlined = this.isOutlined(z);
    pen.lineWidth = 3;
    for (let at = 0; at < rows.length; at += VALUES) {
      const left = Math.round(rows[at] * scale) - x * side, top = Math.round(rows[at + 1] * scale) - y * side;
      const right = Math.round((rows[at] + rows[at + 2]) * scale) - x * side;
      const bottom = Math.round((rows[at + 1] + rows[at + 3]) * scale) - y * side;
      if (right < 0 || bottom < 0 || left > side || top > side) continue;
      pen.fillStyle = pen.strokeStyle = `#${rows[at + 4].toString(16).padStart(6, "0")}`;
      if (isOutlined) pen.strokeRect(left + 1.5, top + 1.5, right - left - 3, bottom - top - 3);
      else pen.fillRect(left, top, Math.max(1, right - left), Math.max(1, bottom - top));
    }
    return canvas;
  },
});
