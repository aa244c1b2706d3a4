// The parts of an Experiment's page.

/** @param {string} path @param {Experiment} first its spec does not change @returns {Part[]} */
function experimentParts(path, first) {
  const trials = trialsPart(path.split("/")[0]);
  const skip = () => {
    trials.element.scrollIntoView();
    trials.element.querySelector("h2")?.focus();
  };
  return [standingPart(), chartsPart(path, first, skip), trials];
}

/** @returns {Part} */
function standingPart() {
  const best = h("div", {}), progress = h("div", {}), network = h("div", { class: "scroll" }), networkCard = card("Best architecture", network);
  return {
    element: h("div", { class: "stack" }, h("div", { class: "grid lead" }, card("Best trial", best), card("Progress", progress)), networkCard),
    show({ experiment: e, namespace, done }) {
      if (!e) return;
      const row = e.inheritedBest ?? e.rows.find((r) => r.mark === "best"), names = [...e.metrics, ...e.parameters];
      if (row) {
        const pairs = row.values.flatMap((value, i) => (i > 0 && value !== null ? [/** @type {[string, string]} */ ([names[i], value])] : []));
        const source = e.inheritedBest ? h("span", { class: "muted" }, `${row.name}, from the warm start`)
          : h("a", { href: hrefOf({ namespace, kind: "trial", name: row.name }) }, row.name);
        refill(best, h("p", { class: "figure" }, h("span", { class: "muted" }, names[0]), h("strong", { title: row.values[0] ?? "" }, brief(row.values[0] ?? "")),
          source), valueList(pairs), ...e.notes.map((note) => h("p", { class: "note" }, note)));
      } else {
        refill(best, h("p", { class: "empty" }, done ? "No trial gave a result." : "No trial has a result yet."));
      }
      const states = Map.groupBy(e.rows, (r) => r.state), finished = e.rows.filter((r) => !["Created", "Running", "Interrupted"].includes(r.state)).length;
      refill(progress,
        h("p", { class: "figure" }, h("strong", {}, count(finished)), h("span", { class: "muted" }, e.budget ? `of ${count(e.budget)} trials` : "trials")),
        Boolean(e.budget) && h("progress", { value: String(finished), max: String(e.budget), "aria-label": "Finished trials" }),
        legend(...[...states].map(([state, rows]) => /** @type {[Colour, string]} */ ([toneOf(state), `${count(rows.length)} ${stateName(state).toLowerCase()}`]))),
        h("p", { class: "muted" }, `${e.objectives.map((o) => (o.maximize ? "maximize " : "minimize ") + o.name).join(", ")} with ${e.algorithm}`));
      networkCard.hidden = !e.network;
      refill(network, e.network && networkDiagram(e.network));
    },
  };
}

const mostParameterPlots = 48;

/** @param {string} path @param {Experiment} first @param {() => void} skip moves on to the table @returns {Part} */
function chartsPart(path, first, skip) {
  const history = new Plot(260), learning = new Plot(260), parallel = new Plot(300), pareto = new Plot(280), timeline = new Plot(280);
  const spaces = first.spaces.slice(0, mostParameterPlots), each = spaces.map(() => new Plot(200)), importance = h("div", {}, h("p", { class: "empty" }, "Loading…"));
  const metric = h("select", {}, ...first.metrics.map((name) => h("option", { value: name }, name))), log = h("input", { type: "checkbox" });
  const toTable = h("button", { type: "button" }, "Go to the trials"), several = first.objectives.length > 1;
  /** @type {Detail | undefined} */
  let detail;
  /** @type {Curve[] | undefined} */
  let curves;
  /** @type {boolean | null} */
  let chosenLog = null;
  /** @type {Results | undefined} */
  let results;
  const draw = () => {
    if (!detail?.experiment) return;
    const r = (results = new Results(detail, detail.experiment, metric.value, chosenLog));
    log.disabled = r.points.some((p) => p.value <= 0);
    log.checked = r.log && !log.disabled;
    drawHistory(history, r);
    if (curves) drawLearning(learning, r, curves, chosenLog);
    if (spaces.length) drawParallel(parallel, r);
    if (several) drawPareto(pareto, r);
    spaces.forEach((space, i) => drawParameter(each[i], r, space));
    drawTimeline(timeline, r);
  };
  metric.addEventListener("change", () => ((chosenLog = null), draw()));
  log.addEventListener("change", () => ((chosenLog = log.checked), draw()));
  toTable.addEventListener("click", skip);
  return {
    element: h("div", { class: "stack" },
      h("div", { class: "tools" }, h("label", {}, "Metric", metric), h("label", {}, log, "Log scale"), toTable),
      h("div", { class: "grid" },
        card("Best so far", history.element, legend(["accent", "a trial"], ["best", "the best"])),
        card("Learning curves", learning.element, legend(["best", "best"], ["busy", "running"], ["accent", "succeeded"], ["muted", "the rest"]))),
      spaces.length > 0 && h("div", { class: "grid lead" },
        card("Parallel coordinates", h("div", { class: "scroll" }, parallel.element), legend(["best", "best"], ["accent", "best quarter"], ["muted", "the rest"])),
        card("Importance", importance)),
      spaces.length > 0 && card("Each parameter", h("div", { class: "grid small" }, ...each.map((plot) => plot.element))),
      h("div", { class: "grid" },
        several && card("Pareto front", pareto.element, legend(["best", "beaten by none"], ["accent", "the rest"])),
        card("Timeline", timeline.element, legend(["good", "succeeded"], ["busy", "running"], ["warn", "stopped early or interrupted"], ["bad", "failed or diverged"], ["muted", "pending, killed or outdated"])))),
    show(latest) {
      detail = latest;
      draw();
    },
    start(signal) {
      follow(path + "/curves", 2000, (/** @type {Curve[]} */ all) => {
        curves = all;
        if (results) drawLearning(learning, results, all, chosenLog);
      }, (why) => curves || learning.say(why), signal, () => detail);
      if (spaces.length) {
        follow(path + "/importance", 5000, (/** @type {Importance} */ view) => refill(importance, importanceBars(view)),
          (why) => refill(importance, h("p", { class: "empty" }, why)), signal, () => detail);
      }
    },
  };
}

/** @param {string} namespace @returns {Part} */
function trialsPart(namespace) {
  /** @type {DataTable<Row>} */
  let table;
  let names = "";
  const holder = h("div", {});
  return {
    element: card("Trials", holder),
    show({ experiment: e }) {
      if (!e) return;
      if (names !== JSON.stringify(e.parameters)) { // an architecture search has its column only once it has a trial
        names = JSON.stringify(e.parameters);
        table = new DataTable("trials", trialColumns(namespace, e), "No trial has started.");
        holder.replaceChildren(table.element);
      }
      table.show(e.rows);
    },
  };
}

/** @param {string} namespace @param {Experiment} e @returns {Column<Row>[]} */
function trialColumns(namespace, e) {
  const isText = (/** @type {string} */ name) => e.spaces.find((s) => s.name === name)?.list?.some((entry) => Number.isNaN(numberOf(entry))) ?? !e.spaces.length;
  return [
    { title: "Trial", value: (row) => row.name, show: (row) => h("a", { href: hrefOf({ namespace, kind: "trial", name: row.name }) }, row.name) },
    {
      title: "State", value: (row) => `${stateName(row.state)} ${row.mark ?? ""}`,
      show: (row) => h("span", {}, badge(row.state), row.mark && h("span", { class: "badge best" }, row.mark)),
    },
    ...[...e.metrics, ...e.parameters].map((title, i) => ({ title, value: (/** @type {Row} */ row) => row.values[i], numeric: i < e.metrics.length || !isText(title) })),
    { title: "Time", value: (row) => row.seconds, show: (row) => lasting(row.seconds), numeric: true },
  ];
}
