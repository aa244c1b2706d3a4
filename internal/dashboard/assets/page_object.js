// The page of anything that has one: its heading and findings, and then the parts that suit its kind.

/**
 * A part's start is called once it is in the page and has been shown once, so that what is slow comes last.
 * @typedef {{element: HTMLElement, show?: (detail: Detail) => void, start?: (signal: AbortSignal) => void}} Part
 */

/** @param {string} path @param {Mount} mount */
function objectPage(path, mount) {
  /** @type {Part[]} */
  let parts = [];
  let built = new AbortController(), created = NaN, gone = false;
  const discard = () => {
    built.abort();
    built = new AbortController();
    created = NaN;
  };
  follow(path, 1000, (/** @type {Detail} */ detail) => {
    showError("");
    const fresh = detail.created !== created; // it may have been replaced by another of its name
    if (fresh) {
      discard();
      [created, gone] = [detail.created, false];
      parts = [headingPart(), findingsPart(path), ...partsOf(path, detail), eventsPart(path, Boolean(detail.experiment))];
      mount(detail.name, parts.map((part) => part.element));
    }
    for (const part of parts) part.show?.(detail);
    if (fresh) for (const part of parts) part.start?.(AbortSignal.any([built.signal, leaving.signal]));
  }, (why, missing) => {
    showError(missing ? "" : why);
    if (!missing || gone) return;
    discard();
    gone = true;
    const [namespace, kind, name] = path.split("/");
    mount("Not found", missingPage(boot.views ? `This report has no page for ${name}. It has pages for the best, the newest and the first to fail.`
      : `There is no ${kind} ${name} in the namespace ${namespace}. It may have been deleted.`));
  });
}

/** @param {string} path @param {Detail} detail @returns {Part[]} */
function partsOf(path, detail) {
  if (detail.experiment) return experimentParts(path, detail.experiment);
  if (detail.trial) return [trialPart(), logPart(path, []), podsPart(detail)];
  return detail.containers ? [logPart(path, detail.containers)] : [podsPart(detail)];
}

/** @returns {Part} */
function headingPart() {
  const trail = h("nav", { class: "muted", "aria-label": "Breadcrumb" }), name = h("h1", { tabindex: "-1" }), state = h("span", {}), about = h("p", { class: "muted" });
  return {
    element: h("div", { class: "heading" }, trail, h("div", { class: "title" }, name, state), about),
    show(d) {
      refill(trail, !boot.home && h("a", { href: "#/" }, "All"), d.parent && h("a", { href: hrefOf(d.parent) }, d.parent.name), h("span", {}, d.kind));
      setText(name, d.name);
      refill(state, badge(d.state));
      const says = d.headline.replace(/^\S+: /, "").replace(/^\S+\/\S+/, "It").replace(/([^.])\.?$/, "$1. ");
      setText(about, `${says}Created ${moment(d.created)} in ${d.namespace}.`);
    },
  };
}

/** @param {string} path @returns {Part} */
function findingsPart(path) {
  const element = h("div", { class: "findings" });
  return {
    element,
    start: (signal) => follow(path + "/why", 3000, (/** @type {Finding[]} */ findings) => refill(element, ...findings.map((f) =>
      h("div", { class: "finding" }, h("p", {}, h("strong", {}, f.cause)), f.lines && h("pre", { tabindex: "0" }, f.lines.join("\n")), h("p", {}, f.fix)))),
    () => refill(element), signal),
  };
}

/** @returns {Part} */
function trialPart() {
  const values = h("div", {}), metrics = h("div", {}), network = h("div", { class: "scroll" }), grid = h("div", { class: "grid small" });
  const networkCard = card("Architecture", network), curvesCard = card("Learning curves", grid);
  /** @type {Map<string, Plot>} */
  const plots = new Map();
  return {
    element: h("div", { class: "stack" }, h("div", { class: "grid" }, card("Parameters", values), card("Metrics", metrics)), networkCard, curvesCard),
    show({ trial }) {
      if (!trial) return;
      refill(values, valueList(trial.values.map((v) => [v.name, v.value])));
      const cell = (/** @type {string} */ text) => h("td", { class: "number", title: text }, text === "unavailable" ? "–" : brief(text));
      refill(metrics, !trial.metrics.length ? h("p", { class: "empty" }, "It has reported none.") : h("div", { class: "scroll" }, h("table", {},
        h("tr", {}, h("th", {}, "Metric"), ...["Latest", "Lowest", "Highest"].map((title) => h("th", { class: "number" }, title))),
        ...trial.metrics.map((m) => h("tr", {}, h("td", {}, m.name), cell(m.latest), cell(m.min), cell(m.max))))));
      networkCard.hidden = !trial.network;
      refill(network, trial.network && networkDiagram(trial.network));
      curvesCard.hidden = !trial.curves.length;
      for (const [metric, curves] of Map.groupBy(trial.curves, (c) => c.metric)) {
        const plot = plots.get(metric) ?? new Plot(220);
        if (!plots.has(metric)) grid.append(plot.element);
        plots.set(metric, plot);
        drawCurves(plot, curves, null, (curve) => ({ colour: "accent", label: curve.pod }));
      }
    },
  };
}

/** @param {Detail} first @returns {Part} */
function podsPart(first) {
  /** @type {Column<Pod>[]} */
  const part = first.kind === "JobRun" ? [{ title: "Runs", value: (pod) => pod.part || null }] : [];
  /** @type {DataTable<Pod>} */
  const table = new DataTable("pods", [
    ...itemColumns, ...part,
    { title: "Detail", value: (pod) => pod.result || null },
    { title: "Restarts", value: (pod) => pod.restarts, numeric: true },
    { title: "Node", value: (pod) => pod.node || null },
  ], "It has no pods: they have not been made yet, or have been cleaned up.");
  if (first.kind !== "JobRun") table.sortBy(0);
  const progress = h("p", { class: "muted" }), element = card(first.kind === "JobRun" ? "Elements" : first.trial ? "Pods" : "Replicas", progress, table.element);
  return {
    element,
    show(d) {
      element.hidden = Boolean(d.trial && (!d.pods || boot.views));
      setText(progress, d.trial ? "" : [d.progress, d.result].filter(Boolean).join(", ") + ". Open one for its log and events.");
      table.show(d.pods ?? []);
    },
  };
}

/** @param {string} path @param {string[]} containers @returns {Part} */
function logPart(path, containers) {
  const text = h("pre", { class: "log", tabindex: "0", "aria-label": "Log lines", hidden: "" }), note = h("p", { class: "muted" }, "Loading…");
  const choice = h("select", {}, ...containers.map((name) => h("option", {}, name)));
  let reading = new AbortController();
  /** @type {Log | undefined} */
  let held;
  /** Once the start of the log has moved, it waits until the reader is back at the end. @param {Log} log */
  const show = (log) => {
    const atEnd = text.scrollTop + text.clientHeight >= text.scrollHeight - 8, all = log.lines.join("\n"), before = text.textContent ?? "";
    held = atEnd || all.startsWith(before) ? undefined : log;
    if (held) return;
    text.hidden = !log.lines.length;
    if (all.startsWith(before)) text.append(all.slice(before.length)); // which keeps a selection
    else text.textContent = all;
    setText(note, log.note);
    if (atEnd) text.scrollTop = text.scrollHeight;
  };
  text.addEventListener("scroll", () => held && show(held));
  /** @param {AbortSignal} signal @param {string} query */
  const read = (signal, query) => {
    reading.abort();
    reading = new AbortController();
    text.textContent = "";
    follow(path + "/log" + query, 1000, show, (why) => setText(note, why), AbortSignal.any([signal, reading.signal]));
  };
  return {
    element: card("Log", containers.length > 1 && !boot.views && h("label", { class: "tools" }, "Container", choice), text, note),
    start(signal) {
      choice.addEventListener("change", () => read(signal, "?container=" + encodeURIComponent(choice.value)));
      read(signal, "");
    },
  };
}

/** @param {string} path @param {boolean} onlyIfAny @returns {Part} */
function eventsPart(path, onlyIfAny) {
  /** @type {DataTable<ClusterEvent>} */
  const table = new DataTable("events", [
    { title: "Time", value: (e) => e.time, show: (e) => new Date(e.time).toLocaleTimeString() },
    { title: "Reason", value: (e) => e.reason, show: (e) => h("span", { class: "badge " + (e.warning ? "warn" : "muted") }, e.reason) },
    { title: "Of", value: (e) => e.object },
    { title: "Message", value: (e) => e.message, show: (e) => h("span", { class: "prose" }, e.message) },
  ], "");
  const note = h("p", { class: "muted" }), element = card("Events", table.element, note);
  /** @param {ClusterEvent[]} events @param {string} lack */
  const show = (events, lack) => {
    table.show(events);
    table.element.hidden = !events.length;
    element.hidden = onlyIfAny && !events.length;
    setText(note, events.length ? "" : lack);
  };
  show([], "Loading…");
  return {
    element,
    start: (signal) => follow(path + "/events", 5000, (/** @type {ClusterEvent[]} */ events) => show(events, "There are none. Kubernetes keeps events for about an hour."),
      (why) => show([], why), signal),
  };
}
