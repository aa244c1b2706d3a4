// A chart on a canvas, which stays quick with ten thousand marks. All that it can open is in a table too.

/**
 * @typedef {{x: number, y: number, href?: string, text: () => string, path?: [number, number][]}} Target something to point at
 * @typedef {"text" | "muted" | "line" | "accent" | "best" | "good" | "bad" | "busy" | "warn" | "card"} Colour
 */

class Plot {
  /** @param {number} height */
  constructor(height) {
    this.height = height;
    this.width = 0;
    this.canvas = h("canvas", { role: "img" });
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.focus = svg("svg", { class: "focus", "aria-hidden": "true" });
    this.tip = h("div", { class: "tip", hidden: "" });
    this.note = h("p", { class: "empty" });
    this.element = h("div", { class: "plot" }, this.canvas, this.focus, this.tip, this.note);
    this.element.style.height = height + "px";
    /** @type {Target[]} */
    this.targets = [];
    /** @type {((plot: Plot) => void) | null} */
    this.painter = null;
    this.styles = getComputedStyle(document.documentElement);
    new ResizeObserver(() => this.element.clientWidth !== this.width && this.paint()).observe(this.element);
    addEventListener("theme", () => this.paint(), { signal: leaving.signal });
    this.element.addEventListener("pointermove", (event) => this.point(this.nearest(event)));
    this.element.addEventListener("pointerleave", () => this.point());
    this.element.addEventListener("click", (event) => {
      const href = this.nearest(event)?.href;
      if (href) location.hash = href;
    });
    this.say("Loading…");
  }

  /** Shows some words in place of the chart. @param {string} note */
  say(note) {
    this.painter = null;
    this.targets = [];
    this.canvas.hidden = true;
    this.note.hidden = false;
    this.note.textContent = note;
  }

  /** @param {string} description for those who cannot see it @param {(plot: Plot) => void} painter */
  draw(description, painter) {
    this.painter = painter;
    this.canvas.setAttribute("aria-label", description);
    this.canvas.hidden = false;
    this.note.hidden = true;
    this.paint();
  }

  paint() {
    this.width = this.element.clientWidth;
    if (!this.painter || !this.width) return;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = "12px " + this.styles.fontFamily;
    this.pen.lineJoin = "round";
    this.targets = [];
    this.painter(this);
  }

  /** @param {Colour} colour */
  use(colour, opacity = 1, thickness = 1) {
    this.pen.fillStyle = this.pen.strokeStyle = this.styles.getPropertyValue("--" + colour);
    this.pen.globalAlpha = opacity;
    this.pen.lineWidth = thickness;
  }

  /** Writes text, cut to a width. @param {string} text @param {number} x @param {number} y @param {CanvasTextAlign} align */
  write(text, x, y, align, room = Infinity) {
    const keep = Math.floor((text.length * room) / this.pen.measureText(text).width);
    this.pen.textAlign = align;
    this.pen.textBaseline = "middle";
    this.pen.fillText(keep < text.length ? text.slice(0, Math.max(keep - 1, 1)) + "…" : text, x, y);
  }

  /** Leaves a gap where a point is missing. @param {[number, number][]} points */
  line(points) {
    this.pen.beginPath();
    points.forEach(([x, y], i) => (i > 0 && Number.isNaN(points[i - 1][1]) ? this.pen.moveTo(x, y) : this.pen.lineTo(x, y)));
    this.pen.stroke();
  }

  /** @param {number} x @param {number} y @param {number} radius */
  dot(x, y, radius) {
    if (radius < 2) return this.pen.fillRect(x - 1, y - 1, 2, 2); // much the faster
    this.pen.beginPath();
    this.pen.arc(x, y, radius, 0, 2 * Math.PI);
    this.pen.fill();
  }

  /** Draws two axes, and returns what places values between them. @param {Scale} across @param {Scale} up */
  axes(across, up) {
    const top = 30, bottom = this.height - 46, rises = up.ticks((bottom - top) / 32);
    const left = 20 + Math.max(8, ...rises.map(([, text]) => this.pen.measureText(text).width)), right = this.width - 18;
    const x = (/** @type {number} */ value) => left + across.share(value) * (right - left);
    const y = (/** @type {number} */ value) => bottom - up.share(value) * (bottom - top);
    this.use("line");
    for (const [value] of rises) this.pen.fillRect(left - 6, Math.round(y(value)), right - left + 12, 1);
    this.use("muted");
    for (const [value, text] of rises) this.write(text, left - 12, y(value), "right");
    const runs = across.ticks((right - left) / 64);
    for (const [value, text] of runs) this.write(text, x(value), bottom + 18, "center", (right - left + 30) / runs.length - 6);
    this.write(up.title, 0, 8, "left", this.width);
    this.write(across.title, (left + right) / 2, this.height - 8, "center", right - left);
    return { x, y };
  }

  /** @param {MouseEvent} event */
  nearest(event) {
    const box = this.element.getBoundingClientRect();
    let found, least = 24;
    for (const target of this.targets) {
      const distance = Math.hypot(target.x - event.clientX + box.left, target.y - event.clientY + box.top);
      if (distance <= least) [found, least] = [target, distance];
    }
    return found;
  }

  /** @param {Target} [target] */
  point(target) {
    this.tip.hidden = !target;
    this.element.classList.toggle("pointing", Boolean(target?.href));
    this.focus.replaceChildren();
    if (!target) return;
    const points = target.path?.filter(([, y]) => !Number.isNaN(y)).join(" ") ?? "";
    this.focus.append(svg("polyline", { points }), svg("circle", { cx: target.x, cy: target.y, r: 5 }));
    this.tip.textContent = target.text();
    const { offsetWidth, offsetHeight } = this.tip;
    this.tip.style.left = Math.max(target.x > this.width / 2 ? target.x - offsetWidth - 12 : target.x + 12, 0) + "px";
    this.tip.style.top = Math.max(Math.min(target.y - 12, this.height - offsetHeight), 0) + "px";
  }
}

/** @param {[Colour, string][]} entries */
function legend(...entries) {
  return h("p", { class: "legend" }, ...entries.map(([colour, text]) => h("span", {}, h("i", { class: colour }), text)));
}
