// The page that lists what there is.

/** @typedef {(title: string, content: Node[]) => void} Mount */

/** @type {Column<Item>[]} */
const itemColumns = [
  { title: "Name", value: (item) => item.name, show: (item) => h("a", { href: hrefOf(item) }, item.name) },
  { title: "State", value: (item) => stateName(item.state), show: (item) => badge(item.state) },
];

/** @param {Mount} mount */
function listPage(mount) {
  const table = new DataTable("workloads", [
    ...itemColumns,
    { title: "Kind", value: (item) => item.kind },
    { title: "Progress", value: (item) => item.progress },
    { title: "Result", value: (item) => item.result || null },
    { title: "Namespace", value: (item) => item.namespace },
    { title: "Created", value: (item) => item.created, show: (item) => moment(item.created) },
  ], "");
  const listing = h("div", { class: "card", hidden: "" }, table.element);
  const welcome = h("div", { class: "card welcome", hidden: "" },
    h("h2", {}, "Nothing has been run here yet"),
    h("p", {}, "Start something in another terminal, and it shows up by itself. A script only has to print its metric, as loss=0.5."),
    h("pre", {}, "regatta tune --param lr=log:1e-5..0.1 --minimize loss -- python train.py --lr {lr}\nregatta run manifest.yaml"));
  mount("Workloads", [h("h1", { tabindex: "-1" }, "Experiments and jobs"), listing, welcome]);
  follow("workloads", 1500, (/** @type {Item[]} */ items) => {
    showError("");
    listing.hidden = !items.length;
    welcome.hidden = !listing.hidden;
    table.show(items);
  }, showError);
}
