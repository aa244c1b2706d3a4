// A table that sorts, filters and pages, and keeps its place as its rows change.

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => string | number | null} value what it sorts and filters by
 * @property {(row: T) => Child} [show]
 * @property {boolean} [numeric]
 */

/** @template T */
class DataTable {
  static pageSize = 25;

  /** @param {string} label @param {Column<T>[]} columns @param {string} empty what to say when there are no rows */
  constructor(label, columns, empty) {
    this.columns = columns;
    this.empty = empty;
    /** @type {T[]} */
    this.rows = [];
    this.page = 0;
    this.sorted = -1;
    this.sign = 1;
    this.filter = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter " + label });
    this.filter.addEventListener("input", () => this.turnTo(0));
    this.headings = columns.map((column, i) => {
      const button = h("button", { type: "button" }, column.title);
      button.addEventListener("click", () => this.sortBy(i));
      return h("th", { scope: "col", class: column.numeric ? "number" : "" }, button);
    });
    this.body = h("tbody", {});
    this.range = h("span", { class: "muted" });
    this.turns = ["Previous", "Next"].map((title, i) => {
      const button = h("button", { type: "button" }, title);
      button.addEventListener("click", () => this.turnTo(this.page + 2 * i - 1));
      return button;
    });
    this.tools = h("div", { class: "tools" }, this.filter, this.range, ...this.turns);
    this.element = h("div", {}, this.tools,
      h("div", { class: "scroll" }, h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, ...this.headings)), this.body)));
  }

  /** @param {T[]} rows */
  show(rows) {
    this.rows = rows;
    this.turnTo(this.page);
  }

  /** @param {number} column */
  sortBy(column) {
    this.sign = column === this.sorted ? -this.sign : 1;
    this.sorted = column;
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[column].setAttribute("aria-sort", this.sign > 0 ? "ascending" : "descending");
    this.turnTo(0);
  }

  /** Numbers come first, then other text, and then the rows with no value. */
  arranged() {
    const words = this.filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const rows = this.rows.filter((row) => words.every((word) => this.columns.some((c) => String(c.value(row) ?? "").toLowerCase().includes(word))));
    if (this.sorted < 0) return rows;
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    return rows
      .map((row) => {
        const value = this.columns[this.sorted].value(row), x = numberOf(String(value));
        return { row, x, text: String(value), tier: value === null ? 2 : Number.isNaN(x) ? 1 : 0 };
      })
      .sort((a, b) => a.tier - b.tier || this.sign * (a.tier ? compare(a.text, b.text) : a.x - b.x))
      .map(({ row }) => row);
  }

  /** @param {number} page */
  turnTo(page) {
    const rows = this.arranged(), size = DataTable.pageSize, last = Math.max(Math.ceil(rows.length / size) - 1, 0);
    this.page = Math.max(Math.min(page, last), 0);
    const from = this.page * size, shown = rows.slice(from, from + size);
    this.tools.hidden = this.rows.length <= 8 && !this.filter.value;
    setText(this.range, rows.length ? `${count(from + 1)}–${count(from + shown.length)} of ${count(rows.length)}` : "");
    this.turns.forEach((button, i) => {
      button.hidden = last === 0;
      button.setAttribute("aria-disabled", String(this.page === i * last)); // a disabled one would lose the focus
    });
    const nothing = h("tr", {}, h("td", { colspan: String(this.columns.length), class: "empty" }, this.rows.length ? "Nothing matches the filter." : this.empty));
    const lines = shown.map((row) => h("tr", {}, ...this.columns.map((column) => this.cell(column, row))));
    const before = [...this.body.rows];
    if (!before.length || !before.every((line, i) => line.cells[0].isEqualNode(lines[i]?.cells[0] ?? null))) return refill(this.body, ...lines, !lines.length && nothing);
    // The rows are the same, so a selection or a click in them can go on.
    before.forEach((line, i) => [...lines[i].cells].forEach((cell, k) => line.cells[k].isEqualNode(cell) || line.cells[k].replaceWith(cell)));
    this.body.append(...lines.slice(before.length));
  }

  /** @param {Column<T>} column @param {T} row */
  cell(column, row) {
    const value = column.value(row), text = value === null ? "–" : String(value), short = brief(text);
    const cell = h("td", { class: column.numeric ? "number" : "" }, column.show ? column.show(row) : short);
    if (!column.show && short !== text) cell.title = text;
    return cell;
  }
}
