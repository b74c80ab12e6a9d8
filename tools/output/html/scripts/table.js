// A table that can be sorted and searched.

/**
 * A column of numbers has `cell`, and sorts largest first.
 * @template Row
 * @typedef {{name: string, value: (row: Row) => string | number,
 *   cell?: (row: Row) => HTMLElement}} Column
 */

const FIRST_ROWS = 20;
const MOST_ROWS = 2000;

/**
 * @template Row
 * @param {Column<Row>[]} columns the first is the default order
 * @param {Row[]} all
 * @param {(row: Row) => number} bytesOf
 * @param {(bytes: number) => string} text
 */
function tableOf(columns, all, bytesOf, text) {
  const sorted = view.index("sort", columns.length);
  const { value } = columns[sorted];
  const rows = all.filter(
    (row) => view.get("q") === "" || matchesSearch(columns.map((one) => one.value(row)).join(" ")),
  );
  const isText = rows.length > 0 && typeof value(rows[0]) === "string";
  const direction = isText === (view.get("reversed") === "") ? 1 : -1;
  const compare = new Intl.Collator("en", { numeric: true }).compare;
  rows.sort(
    (one, other) =>
      direction *
      (isText
        ? compare(String(value(one)), String(value(other)))
        : Number(value(one)) - Number(value(other))),
  );

  const heads = columns.map(({ name }, index) => {
    const reversed = index === sorted && view.get("reversed") === "" ? 1 : "";
    const order = index !== sorted ? "none" : direction > 0 ? "ascending" : "descending";
    const isNumber = all.length > 0 && typeof columns[index].value(all[0]) === "number";
    return el(
      isNumber ? "th.number" : "th",
      { scope: "col", "aria-sort": order },
      el(
        "button",
        { id: `sort:${index}`, click: () => view.set({ sort: index || "", reversed }) },
        name,
      ),
    );
  });
  const isLong = view.get("rows") === "all";
  const shown = rows.slice(0, isLong ? MOST_ROWS : FIRST_ROWS);
  const rest = rows.slice(shown.length);
  const body = shown.map((row) =>
    el(
      "tr",
      {},
      columns.map((column) =>
        column.cell ? column.cell(row) : el("td", {}, String(column.value(row))),
      ),
    ),
  );
  const more = `${rest.length} more ${rest.length === 1 ? "site" : "sites"}`;
  const toggle = { id: "more", click: () => view.set({ rows: "all" }) };
  const foot =
    rest.length > 0 &&
    el(
      "tr",
      {},
      sizeIn("td.number", sum(rest.map(bytesOf)), text),
      el(
        "td",
        { colspan: columns.length - 1 },
        isLong ? `${more}; search to see them` : el("button.link", toggle, more),
      ),
    );
  return el(
    "div.scrolls",
    {},
    el(
      "table.sites",
      { id: "sites" },
      el("thead", {}, el("tr", {}, heads)),
      el("tbody", {}, body, foot),
    ),
  );
}

/**
 * @template {Line & {category: number}} Row
 * @param {Category[]} categories
 * @returns {Column<Row>[]}
 */
function placeColumns(categories) {
  const nameOf = (/** @type {Row} */ row) => categories[row.category].name;
  return [
    { name: "Line", value: (row) => row.where, cell: (row) => el("td.code", {}, row.where) },
    { name: "In", value: (row) => row.function },
    { name: "Called", value: (row) => row.called },
    {
      name: "Category",
      value: nameOf,
      cell: (row) => el("td.tight", {}, swatch(seriesColour(row.category)), nameOf(row)),
    },
  ];
}
