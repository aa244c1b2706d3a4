// The charts of an Experiment.

/** What the charts share: an Experiment, seen by one of its metrics. */
class Results {
  /** @param {Detail} detail @param {Experiment} e @param {string} metric @param {boolean | null} log null leaves it to the values */
  constructor(detail, e, metric, log) {
    this.e = e;
    this.namespace = detail.namespace;
    this.metric = metric;
    this.objective = e.objectives.find((o) => o.name === metric);
    const column = e.metrics.indexOf(metric);
    /** The ranked trials that have the metric, oldest first. */
    this.points = e.rows.map((row, i) => ({ row, number: i + 1, value: numberOf(row.values[column]) })).filter((p) => p.row.scores && !Number.isNaN(p.value));
    this.bestFirst = this.points.toSorted((a, b) => compareScores(e, a.row, b.row).find((difference) => difference !== 0) ?? 0);
    const values = this.points.map((p) => p.value);
    this.log = log ?? spansDecades(values);
    this.scale = numberScale(metric, extent(values), { log: this.log });
    this.nothing = e.rows.length ? `No finished trial has a number for ${metric}${detail.done ? "" : " yet"}.` : "No trial has started.";
  }

  /** @param {Row} row @param {number} x @param {number} y @returns {Target} */
  target(row, x, y) {
    const names = [...this.e.metrics, ...this.e.parameters];
    const lines = () => row.values.flatMap((value, i) => (value === null ? [] : `${brief(names[i])} = ${brief(value)}`)).slice(0, 10);
    return { x, y, href: hrefOf({ namespace: this.namespace, kind: "trial", name: row.name }), text: () => [row.name, ...lines()].join("\n") };
  }

  /**
   * Draws a dot for each trial, and those that are marked on top.
   * @param {Plot} plot @param {(point: Results["points"][number]) => [number, number]} place @param {(row: Row) => boolean} marked
   */
  scatter(plot, place, marked = (row) => row.mark === "best") {
    const n = this.points.length;
    for (const onTop of [false, true]) {
      plot.use(onTop ? "best" : "accent", onTop ? 1 : n > 1000 ? 0.35 : 0.6);
      for (const point of this.points.filter((p) => marked(p.row) === onTop)) {
        const [x, y] = place(point);
        plot.dot(x, y, onTop ? 5 : n > 1000 ? 1 : n > 200 ? 2.5 : 3.5);
        plot.targets.push(this.target(point.row, x, y));
      }
    }
  }
}

/** Returns a difference for each objective, which is negative where a is better than b. @param {Experiment} e @param {Row} a @param {Row} b */
function compareScores(e, a, b) {
  return e.objectives.map(({ maximize }, k) => (maximize ? -1 : 1) * ((a.scores?.[k] ?? 0) - (b.scores?.[k] ?? 0)));
}

/**
 * Returns the marked rows that no other marked row dominates, best first. A stored status may name a dominated trial as the best.
 * @param {Results} r
 */
function findParetoFront(r) {
  const marked = r.bestFirst.map((p) => p.row).filter((row) => row.mark);
  return marked.filter((row, i) => !marked.slice(0, i).some((earlier) => {
    const differences = compareScores(r.e, earlier, row);
    return differences.every((d) => d <= 0) && differences.some((d) => d < 0);
  }));
}

/** @param {Plot} plot @param {Results} r */
function drawHistory(plot, r) {
  if (!r.points.length) return plot.say(r.nothing);
  const last = Math.max(r.e.rows.length, 2), better = r.objective?.maximize ? Math.max : Math.min;
  plot.draw(`${r.metric} of ${r.points.length} trials, in their order`, () => {
    const { x, y } = plot.axes(numberScale("trial", [1, last], { whole: true }), r.scale);
    r.scatter(plot, (p) => [x(p.number), y(p.value)]);
    if (!r.objective) return;
    let best = r.points[0].value;
    /** @type {[number, number][]} */
    const steps = [[x(r.points[0].number), y(best)]];
    for (const p of r.points) {
      if (better(best, p.value) !== best) steps.push([x(p.number), y(best)], [x(p.number), y((best = p.value))]);
    }
    plot.use("best", 1, 2);
    plot.line([...steps, [x(last), y(best)]]);
  });
}

/**
 * @param {Plot} plot @param {Curve[]} curves of one metric @param {boolean | null} log
 * @param {(curve: Curve) => {colour: Colour, label: string, href?: string}} styleOf
 */
function drawCurves(plot, curves, log, styleOf) {
  const points = curves.flatMap((c) => c.points), values = points.map(([, value]) => value), { metric } = curves[0];
  const order = ["muted", "warn", "accent", "busy", "best"];
  const styled = curves.map((curve) => ({ curve, ...styleOf(curve) })).sort((a, b) => order.indexOf(a.colour) - order.indexOf(b.colour));
  plot.draw(`${curves.length} curves of ${metric}, step by step`, () => {
    const steps = numberScale("step", extent(points.map(([step]) => step)), { whole: true });
    const { x, y } = plot.axes(steps, numberScale(metric, extent(values), { log: log ?? spansDecades(values) }));
    for (const { curve, colour, label, href } of styled) {
      const path = curve.points.map(([step, value]) => /** @type {[number, number]} */ ([x(step), y(value)]));
      const stands = colour === "best" || colour === "busy" || curves.length < 4;
      plot.use(colour, stands ? 1 : 0.4, stands ? 2 : 1.25);
      plot.line(path);
      if (path.length === 1) plot.dot(...path[0], 3);
      curve.points.forEach(([step, value], i) => {
        plot.targets.push({ x: path[i][0], y: path[i][1], href, path, text: () => `${label}\nstep ${step}: ${rounded(value, 6)}` });
      });
    }
  });
}

/** @param {Plot} plot @param {Results} r @param {Curve[]} all @param {boolean | null} log */
function drawLearning(plot, r, all, log) {
  const rows = new Map(r.e.rows.map((row) => [row.name, row])), curves = all.filter((c) => c.metric === r.metric);
  if (!curves.length) return plot.say(`A trial has a curve once it has printed ${r.metric} more than once.`);
  drawCurves(plot, curves, log ?? (r.log || null), ({ trial }) => {
    const row = rows.get(trial);
    const colour = row?.mark === "best" ? "best" : row?.state === "Running" ? "busy" : row?.state === "Succeeded" ? "accent" : "muted";
    return { colour, label: trial, href: hrefOf({ namespace: r.namespace, kind: "trial", name: trial }) };
  });
}

/** @param {Plot} plot @param {Results} r @param {Space} space */
function drawParameter(plot, r, space) {
  if (!r.points.length) return plot.say(r.nothing);
  const { scale, read, levels } = parameterAxis(r.e, space);
  plot.draw(`${r.metric} against ${space.name}`, () => {
    const { x, y } = plot.axes(scale, r.scale);
    const spread = levels <= 20 ? Math.min(plot.width / levels / 3, 18) : 0; // or equal values would hide one another
    r.scatter(plot, (p) => [x(read(p.row)) + spread * (((p.number * 0.618) % 1) - 0.5), y(p.value)]);
  });
}

const mostLines = 400;

/** @param {Plot} plot @param {Results} r */
function drawParallel(plot, r) {
  if (!r.points.length) return plot.say(r.nothing);
  const axes = r.e.spaces.map((space) => parameterAxis(r.e, space)), n = r.points.length, stride = Math.ceil(n / mostLines);
  const drawn = r.bestFirst.map((point, rank) => ({ ...point, rank })).filter(({ rank }) => rank < 20 || rank % stride === 0).reverse();
  plot.element.style.minWidth = 84 * (axes.length + 1) + "px";
  plot.draw(`Parallel coordinates of ${drawn.length} trials`, () => {
    const top = 34, bottom = plot.height - 12, gap = (plot.width - 104) / axes.length;
    const x = (/** @type {number} */ i) => 52 + i * gap, y = (/** @type {number} */ share) => bottom - share * (bottom - top);
    for (const { row, value, rank } of drawn) {
      const shares = [...axes.map(({ scale, read }) => scale.share(read(row))), r.scale.share(value)];
      const path = shares.map((share, i) => /** @type {[number, number]} */ ([x(i), y(share)]));
      if (rank === 0) plot.use("best", 1, 2.5);
      else plot.use(rank < n / 4 ? "accent" : "muted", (rank < n / 4 ? 0.7 : 0.3) * (drawn.length > 100 ? 0.45 : 1));
      plot.line(path);
      for (const [atX, atY] of path) plot.targets.push({ ...r.target(row, atX, atY), path });
    }
    [...axes.map((axis) => axis.scale), r.scale].forEach((scale, i) => {
      plot.use("text");
      plot.pen.fillRect(Math.round(x(i)), top - 6, 1, bottom - top + 12);
      plot.write(scale.title, x(i), 10, "center", Math.min(gap - 8, 100));
      for (const [value, text] of scale.ticks((bottom - top) / 44)) {
        const width = Math.min(plot.pen.measureText(text).width, i ? gap - 16 : 46), at = y(scale.share(value));
        plot.use("card", 0.85);
        plot.pen.fillRect(x(i) - width - 7, at - 7, width + 5, 14);
        plot.use("text");
        plot.write(text, x(i) - 4, at, "right", width + 1);
      }
    });
  });
}

/** Shows the first objective against another: the chosen metric if it is one, or else the second. @param {Plot} plot @param {Results} r */
function drawPareto(plot, r) {
  if (!r.points.length) return plot.say(r.nothing);
  const other = Math.max(r.e.objectives.findIndex((o) => o === r.objective), 1);
  const score = (/** @type {Row} */ row, /** @type {number} */ k) => row.scores?.[k] ?? NaN;
  const [across, up] = [0, other].map((k) => {
    const { name, maximize } = r.e.objectives[k], values = r.points.map((p) => score(p.row, k));
    return numberScale(`${name} (${maximize ? "higher" : "lower"} is better)`, extent(values), { log: spansDecades(values) });
  });
  const front = findParetoFront(r), onFront = new Set(front);
  plot.draw(`A Pareto front of ${front.length} trials`, () => {
    const { x, y } = plot.axes(across, up);
    const place = (/** @type {Row} */ row) => /** @type {[number, number]} */ ([x(score(row, 0)), y(score(row, other))]);
    plot.use("best", 0.6, 1.5);
    if (r.e.objectives.length === 2) plot.line(front.map(place));
    r.scatter(plot, (p) => place(p.row), (row) => onFront.has(row));
  });
}

/** @param {Plot} plot @param {Results} r */
function drawTimeline(plot, r) {
  const { rows } = r.e;
  if (!rows.length) return plot.say(r.nothing);
  const [began, ended] = extent(rows.flatMap((row) => [row.created, row.created + row.seconds]));
  const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400, 172800, 604800];
  plot.draw(`When each of ${rows.length} trials ran`, () => {
    const time = numberScale("time since " + moment(began), [0, Math.max(ended - began, 1)], { steps, label: lasting });
    const { x, y } = plot.axes(time, numberScale("trial", [0.5, rows.length + 0.5], { whole: true }));
    const thickness = Math.min(Math.max((y(1) - y(2)) * 0.75, 1.5), 14);
    for (const [tone, group] of Map.groupBy(rows.entries(), ([, row]) => toneOf(row.state))) {
      plot.use(tone);
      for (const [i, row] of group) {
        const from = x(row.created - began), width = Math.max(x(row.created + row.seconds - began) - from, 3);
        plot.pen.fillRect(from, y(i + 1) - thickness / 2, width, thickness);
        plot.targets.push({ ...r.target(row, from + width / 2, y(i + 1)), text: () => `${row.name}\n${stateName(row.state)}, ${lasting(row.seconds)}` });
      }
    }
  });
}

/** @param {Importance} importance */
function importanceBars({ shares, note }) {
  if (!shares) return h("p", { class: "empty" }, note.charAt(0).toUpperCase() + note.slice(1) + ".");
  return h("dl", { class: "bars" }, ...Object.entries(shares).sort((a, b) => b[1] - a[1]).slice(0, 12).map(([name, share]) =>
    h("div", {}, h("dt", { title: name }, name), h("dd", {}, h("progress", { value: String(share), "aria-hidden": "true" }), Math.round(100 * share) + "%"))));
}
