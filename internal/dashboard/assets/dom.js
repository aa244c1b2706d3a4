// Elements and text. Whatever comes from the cluster enters the page as a text node, and never as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Record<string, string>} attributes @param {Child[]} children
 */
function h(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element @param {Record<string, string | number>} attributes @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Leaves text that has not changed, and so any selection in it. @param {Element} element @param {string} text */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Replaces an element's content if that has changed, and keeps the focus on the same link. @param {Element} element @param {Child[]} children */
function refill(element, ...children) {
  const next = fill(document.createElement("div"), {}, children);
  if (next.innerHTML === element.innerHTML) return;
  const focused = element.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  element.replaceChildren(...next.childNodes);
  if (focused) [...element.querySelectorAll("a")].find((a) => a.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

/** @param {string} title @param {Child[]} content */
function card(title, ...content) {
  return h("section", { class: "card", "aria-label": title }, h("h2", { tabindex: "-1" }, title), ...content);
}

/** @param {{namespace: string, kind: string, name: string}} item */
function hrefOf(item) {
  return `#/${item.namespace}/${item.kind.toLowerCase()}/${item.name}`;
}

/** @type {Map<string, "good" | "bad" | "busy" | "warn">} */
const tones = new Map([
  ["Succeeded", "good"], ["Complete", "good"], ["Failed", "bad"], ["MetricsUnavailable", "bad"], ["Diverged", "bad"], ["Running", "busy"],
  ["Waiting", "warn"], ["Restarting", "warn"], ["Suspended", "warn"], ["Interrupted", "warn"], ["EarlyStopped", "warn"],
]);

/** @param {string} state */
function toneOf(state) {
  return tones.get(state) ?? "muted";
}

/** @param {string} state */
function stateName(state) {
  return state === "EarlyStopped" ? "Stopped early" : state === "MetricsUnavailable" ? "No metric" : state === "Created" ? "Pending" : state;
}

/** @param {string} state */
function badge(state) {
  return h("span", { class: "badge " + toneOf(state) }, stateName(state));
}

/** @param {string | null | undefined} text @returns {number} NaN unless the text is a finite number */
function numberOf(text) {
  const x = text?.trim() ? Number(text) : NaN;
  return Number.isFinite(x) ? x : NaN;
}

/** @param {number} x @param {number} digits */
function rounded(x, digits) {
  const near = Number(x.toPrecision(digits)), size = Math.abs(near);
  return size !== 0 && (size < 1e-4 || size >= 1e7) ? near.toExponential().replace("e+", "e") : String(near);
}

/** Rounds a long fraction, and cuts long text. @param {string} text */
function brief(text) {
  const x = numberOf(text);
  if (!Number.isNaN(x) && text.length > 8 && text.includes(".")) return rounded(x, 5);
  return text.length > 48 ? text.slice(0, 47) + "…" : text;
}

/** @param {number} seconds */
function lasting(seconds) {
  const s = Math.max(Math.round(seconds), 0);
  /** @param {number} large @param {string} name @param {number} small @param {string} rest */
  const inUnits = (large, name, small, rest) => {
    const left = Math.floor((s % large) / small);
    return `${Math.floor(s / large)} ${name}` + (left ? ` ${left} ${rest}` : "");
  };
  return s < 60 ? `${s} s` : s < 3600 ? inUnits(60, "min", 1, "s") : s < 86400 ? inUnits(3600, "h", 60, "min") : inUnits(86400, "d", 3600, "h");
}

/** @param {number} unix */
function moment(unix) {
  return new Date(unix * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** @param {number} n */
function count(n) {
  return n.toLocaleString("en");
}

/** @param {[string, string][]} pairs */
function valueList(pairs) {
  return h("dl", { class: "values" }, ...pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", { title: value }, brief(value)))));
}
