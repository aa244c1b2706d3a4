// Scales: from a value to its share of an axis, with the ticks to draw.

/** @typedef {{title: string, share: (value: number) => number, ticks: (room: number) => [number, string][]}} Scale */

/** @param {Iterable<number>} values @returns {[number, number]} of the finite ones */
function extent(values) {
  let lo = Infinity, hi = -Infinity;
  for (const x of values) if (Number.isFinite(x)) [lo, hi] = [Math.min(lo, x), Math.max(hi, x)];
  return lo <= hi ? [lo, hi] : [0, 1];
}

/** Whether some values are better seen by their logarithm. @param {number[]} values */
function spansDecades(values) {
  const [lo, hi] = extent(values);
  return lo > 0 && hi / lo >= 10;
}

/**
 * @param {string} title @param {[number, number]} range
 * @param {{log?: boolean, whole?: boolean, steps?: number[], label?: (x: number) => string}} options steps lists the gaps that ticks may have
 * @returns {Scale}
 */
function numberScale(title, [lo, hi], { log = false, whole = false, steps, label } = {}) {
  log &&= lo > 0;
  const place = log ? Math.log10 : (/** @type {number} */ x) => x / 2; // halves cannot overflow
  const from = place(lo), span = place(hi) - from;
  /** @param {number} room how many ticks fit */
  const ticks = (room) => {
    if (!(span > 0)) return [lo];
    if (log && span >= 1) {
      const stride = Math.ceil(span / room), factors = span * 3 <= room + 1 ? [1, 2, 5] : span * 2 <= room ? [1, 3] : [1], all = [];
      for (let power = Math.floor(from / stride) * stride; power <= from + span; power += stride) all.push(...factors.map((f) => Number(`${f}e${power}`)));
      return all.filter((x) => lo <= x && x <= hi);
    }
    const least = Math.max(hi / room - lo / room, whole ? 1 : 0), unit = 10 ** Math.floor(Math.log10(least));
    const step = [...(steps ?? []), unit, 2 * unit, 5 * unit, 10 * unit].find((gap) => gap >= least) ?? least, first = Math.ceil(lo / step - 1e-9);
    return Array.from({ length: room + 1 }, (_, i) => (first + i) * step).filter((x) => x <= hi + step * 1e-9);
  };
  return {
    title,
    share: (x) => (span > 0 ? (place(x) - from) / span : Number.isNaN(x) ? NaN : 0.5),
    ticks: (room) => ticks(Math.max(Math.floor(room), log ? 4 : 5)).map((x) => [x, label ? label(x) : rounded(x, span > 0 ? 12 : 5)]),
  };
}

/** A value on it is a place in the list. @param {string} title @param {string[]} list @returns {Scale} */
function listScale(title, list) {
  return {
    title,
    share: (i) => (i + 0.5) / list.length,
    ticks: (room) => list.map((text, i) => /** @type {[number, string]} */ ([i, brief(text)])).filter(([i]) => i % Math.ceil(list.length / (2 * room)) === 0),
  };
}

/**
 * Returns the scale of a parameter, and what reads a trial's place on it. A conditional one that did not count gives NaN.
 * @param {Experiment} e @param {Space} space
 * @returns {{scale: Scale, read: (row: Row) => number, levels: number}}
 */
function parameterAxis(e, space) {
  const column = e.metrics.length + e.parameters.indexOf(space.name);
  if (!space.list) {
    /** @type {[number, number]} */
    const range = [numberOf(space.min), numberOf(space.max)];
    return { scale: numberScale(space.name, range, space), read: (row) => numberOf(row.values[column]), levels: space.whole ? range[1] - range[0] + 1 : Infinity };
  }
  const list = [...new Set(space.list)];
  if (!list.some((text) => Number.isNaN(numberOf(text)))) list.sort((a, b) => numberOf(a) - numberOf(b));
  /** @type {Map<string | null, number>} */
  const places = new Map(list.map((text, i) => [text, i]));
  return { scale: listScale(space.name, list), read: (row) => places.get(row.values[column]) ?? NaN, levels: list.length };
}
