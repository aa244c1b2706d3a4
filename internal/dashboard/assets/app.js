// The scripts share one scope: the page gets them joined, in the order of their names. This one starts the page.
"use strict";

addEventListener("DOMContentLoaded", () => {
  setUpTheme();
  addEventListener("hashchange", () => route(true));
  route(false);
});

/** Ends the current page's requests. */
let leaving = new AbortController();

/** @param {boolean} moved whether the user came from another page, and so should hear the new one's title */
function route(moved) {
  leaving.abort();
  leaving = new AbortController();
  showError("");
  const path = location.hash.replace(/^#\/?/, "") || boot.home || "";
  const main = byId("main");
  main.replaceChildren(h("p", { class: "empty" }, "Loading…"));
  /** @param {string} title @param {Node[]} content */
  const mount = (title, content) => {
    document.title = title + " · Regatta";
    main.replaceChildren(...content);
    if (moved) {
      scrollTo(0, 0);
      main.querySelector("h1")?.focus();
    }
  };
  if (path === "") {
    listPage(mount);
  } else if (/^[\w.-]+\/\w+\/[\w.-]+$/.test(path)) {
    objectPage(path, mount);
  } else {
    mount("Not found", missingPage("There is no such page."));
  }
}

/** @param {string} why */
function missingPage(why) {
  return [h("h1", { tabindex: "-1" }, "Not found"), h("p", {}, why), h("p", {}, h("a", { href: "#/" }, boot.home ? "Back to the report" : "See what there is"))];
}

/** @param {string} text empty to hide the banner */
function showError(text) {
  const banner = byId("error-banner");
  banner.hidden = !text;
  setText(banner, text);
}

function setUpTheme() {
  const root = document.documentElement, button = byId("theme"), system = matchMedia("(prefers-color-scheme: dark)");
  /** @param {boolean} dark */
  const apply = (dark) => {
    root.dataset.theme = dark ? "dark" : "light";
    button.textContent = dark ? "Light theme" : "Dark theme";
    dispatchEvent(new Event("theme"));
  };
  apply(system.matches);
  system.addEventListener("change", () => apply(system.matches));
  button.addEventListener("click", () => apply(root.dataset.theme !== "dark"));
}
