
// Zooms the overviews of a case's page, and enlarges its tiles.
const MOST_PIXELS_PER_PIXEL = 8, DRAG_PIXELS = 5;

function makeZoomable(viewer) {
  const stack = viewer.querySelector(".stack"), bar = viewer.querySelector(".scale");
  const [width, height] = ["width", "height"].map(side => +stack.firstChild.getAttribute(side));
  const pointers = new Map();
  let zoom = 1, x = .5, y = .5;  // the point in the middle, as shares of the picture's size
  let dragged = 0;
  const fitted = () => Math.min(viewer.clientWidth / width, viewer.clientHeight / height);

  function draw() {
    const across = zoom * fitted() * width / viewer.clientWidth;
    const down = zoom * fitted() * height / viewer.clientHeight;
    const within = (middle, size) => size <= 1 ? .5 : Math.min(1 - .5 / size, Math.max(.5 / size, middle));
    [x, y] = [within(x, across), within(y, down)];
    Object.assign(stack.style, {
      width: `${100 * across}%`, height: `${100 * down}%`,
      left: `${50 - 100 * x * across}%`, top: `${50 - 100 * y * down}%`,
    });
    viewer.classList.toggle("zoomed", zoom > 1);
    if (bar) setScaleBar(bar, viewer.dataset.microns / across);
  }

  function moveBy(right, down) {
    x -= right / (zoom * fitted() * width);
    y -= down / (zoom * fitted() * height);
  }

  /** Zoom, and keep still the point under `at`, or else the middle. */
  function zoomBy(factor, at) {
    const box = viewer.getBoundingClientRect();
    const right = at ? at.clientX - box.left - box.width / 2 : 0;
    const down = at ? at.clientY - box.top - box.height / 2 : 0;
    moveBy(-right, -down);
    zoom = Math.max(1, Math.min(Math.max(2, MOST_PIXELS_PER_PIXEL / fitted()), zoom * factor));
    moveBy(right, down);
    draw();
  }

  for (const button of viewer.querySelectorAll("button")) button.onclick = () => zoomBy(+button.dataset.zoom);
  viewer.addEventListener("wheel", event => {
    if (zoom === 1 && event.deltaY > 0) return;  // the page scrolls on
    event.preventDefault();
    zoomBy(event.deltaY < 0 ? 1.25 : .8, event);
  }, {passive: false});
  viewer.ondblclick = event => event.target.closest("button") || zoomBy(2, event);
  viewer.ondragstart = () => false;
  viewer.onpointerdown = event => {
    dragged = 0;
    pointers.set(event.pointerId, event);
  };
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, event => pointers.delete(event.pointerId));
  addEventListener("pointermove", event => {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    pointers.set(event.pointerId, event);
    const other = [...pointers.values()].find(pointer => pointer !== event);
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    dragged += apart(event, before);
    if (other) return zoomBy(apart(event, other) / Math.max(1, apart(before, other)), other);
    moveBy(event.clientX - before.clientX, event.clientY - before.clientY);
    draw();
  });
  viewer.onkeydown = event => {
    const step = {ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60]}[event.key];
    const factor = {"+": 2, "=": 2, "-": .5}[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(factor || (step && zoom > 1))) return;
    event.preventDefault();
    if (step) moveBy(...step);
    zoomBy(factor ?? 1);
  };
  for (const mark of viewer.querySelectorAll(".mark")) {
    mark.onclick = event => {
      event.preventDefault();
      if (dragged < DRAG_PIXELS || !event.detail) enlarge(document.querySelector(mark.hash));
    };
  }
  if (bar) {  // paper shows the whole picture, whatever the zoom
    setScaleBar(bar, +viewer.dataset.microns);
    bar.style.setProperty("--printed", bar.style.width);
    bar.dataset.printed = bar.textContent;
  }
  new ResizeObserver(draw).observe(viewer);
  draw();
}

document.querySelectorAll(".viewer").forEach(makeZoomable);
for (const picture of document.querySelectorAll(".picture")) {
  const bar = picture.querySelector(".scale");
  if (bar) setScaleBar(bar, +picture.dataset.microns, 1 / 2);
  picture.onclick = () => enlarge(picture.closest("figure"));
}
for (const control of document.querySelectorAll(".controls input, .controls select")) control.oninput = applyOverlay;
// After Back, a browser restores the controls only once this script has run.
addEventListener("pageshow", () => setTimeout(applyOverlay));
applyOverlay();
