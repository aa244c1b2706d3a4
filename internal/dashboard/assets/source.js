// Where the views come from: the server, again and again, or the report that the page is in. views.go has the same types.

/**
 * @typedef {{namespace: string, kind: string, name: string, created: number, state: string, progress: string, result: string}} Item
 * @typedef {Item & {part: string, node: string, restarts: number}} Pod
 * @typedef {Item & {done: boolean, headline: string, parent?: Item, containers?: string[], pods?: Pod[], experiment?: Experiment, trial?: Trial}} Detail
 * @typedef {{name: string, state: string, mark?: string, scores?: number[], created: number, seconds: number, values: (string | null)[]}} Row
 * @typedef {{name: string, list?: string[], min: string, max: string, log: boolean, whole: boolean}} Space
 * @typedef {{operation: string, parameters: Record<string, string>, skips: number[]}} Layer
 * @typedef {{name: string, maximize: boolean}} Objective
 * @typedef {{metrics: string[], parameters: string[], rows: Row[], objectives: Objective[], spaces: Space[], algorithm: string,
 *   budget: number | null, notes: string[], inheritedBest?: Row, network?: Layer[]}} Experiment
 * @typedef {{trial: string, pod: string, metric: string, points: [number, number][]}} Curve
 * @typedef {{values: {name: string, value: string}[], metrics: {name: string, min: string, max: string, latest: string}[], curves: Curve[], network?: Layer[]}} Trial
 * @typedef {{shares: Record<string, number> | null, note: string}} Importance
 * @typedef {{reason: string, cause: string, lines?: string[], fix: string}} Finding
 * @typedef {{time: string, warning: boolean, object: string, reason: string, message: string}} ClusterEvent
 * @typedef {{lines: string[], note: string}} Log
 */

/** @type {{label: string, home?: string, views?: Record<string, unknown>}} */
const boot = JSON.parse(byId("boot").textContent ?? "");

/**
 * Shows a view, and again whenever it has changed or has come back after a failure, until the signal.
 * A view that is slow to make or to show is asked for less often.
 * @template T
 * @param {string} path
 * @param {number} interval in milliseconds
 * @param {(view: T) => void} show
 * @param {(why: string, missing: boolean) => void} fail
 * @param {AbortSignal} signal
 * @param {() => unknown} version the view is not asked for again while this returns the same
 */
async function follow(path, interval, show, fail, signal = leaving.signal, version = () => NaN) {
  if (boot.views) {
    await null; // the page has its size by then
    const view = boot.views[path];
    return view ? show(/** @type {T} */ (view)) : fail("This report does not hold it.", true);
  }
  const headers = { Authorization: "Bearer " + new URLSearchParams(location.search).get("token") };
  for (let shown = ""; !signal.aborted; ) {
    const began = performance.now(), asked = version();
    const [status, text] = await fetch("api/" + path, { headers, signal })
      .then(async (reply) => /** @type {const} */ ([reply.status, await reply.text()]))
      .catch(() => /** @type {const} */ ([0, "regatta ui does not answer. If it has been stopped, start it again and open its new address."]));
    if (signal.aborted) return;
    if (status !== 200) fail(text.trim(), status === 404);
    else if (text !== shown) show(JSON.parse(text));
    shown = text;
    const rest = Math.max(interval, Math.min(8 * (performance.now() - began), 30_000));
    do await new Promise((wake) => setTimeout(wake, rest));
    while (status === 200 && asked === version() && !signal.aborted);
    if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
  }
}
