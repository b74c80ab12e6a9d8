// A table that can be sorted and searched.

/**
 * `value` is what is sorted and searched; numbers sort largest first. The cell is made by `cell`,
 * or else is an element of `kind` that shows the value.
 * @template Row
 * @typedef {{name: string, value: (row: Row) => string | number, kind?: string,
 *   cell?: (row: Row) => Element}} Column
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
  const collator = new Intl.Collator("en", { numeric: true });
  /** @type {(one: string | number, other: string | number) => number} */
  const compare = (one, other) =>
    isText ? collator.compare(String(one), String(other)) : Number(one) - Number(other);
  rows.sort((one, other) => direction * compare(value(one), value(other)));

  const heads = columns.map(({ name }, index) => {
    const reversed = index === sorted && view.get("reversed") === "" ? 1 : "";
    const order = index !== sorted ? "none" : direction > 0 ? "ascending" : "descending";
    const isNumber = all.length > 0 && typeof columns[index].value(all[0]) === "number";
    const click = () => view.set({ sort: index || "", reversed });
    const button = el("button", { id: `sort:${index}`, click }, name);
    return el(isNumber ? "th.number" : "th", { scope: "col", "aria-sort": order }, button);
  });
  const isLong = view.get("rows") === "all";
  const shown = rows.slice(0, isLong ? MOST_ROWS : FIRST_ROWS);
  const rest = rows.slice(shown.length);
  const body = shown.map((row) => {
    const cells = columns.map(({ cell, kind = "td", value }) =>
      cell ? cell(row) : el(kind, {}, String(value(row))),
    );
    return el("tr", {}, cells);
  });
  const more = `${rest.length} more ${rest.length === 1 ? "site" : "sites"}`;
  const showAll = el("button.link", { id: "more", click: () => view.set({ rows: "all" }) }, more);
  const restCells = [
    sizeEl("td.number", sum(rest.map(bytesOf)), text),
    el("td", { colspan: columns.length - 1 }, isLong ? `${more}; search to see them` : showAll),
  ];
  const thead = el("thead", {}, el("tr", {}, heads));
  const tbody = el("tbody", {}, body, rest.length > 0 && el("tr", {}, restCells));
  return el("div.scrolls", {}, el("table.sites", { id: "sites" }, thead, tbody));
}

/** @type {Column<Line & {category: number}>[]} */
const PLACE_COLUMNS = [
  { name: "Line", value: (row) => row.where, kind: "td.code" },
  { name: "In", value: (row) => row.function },
  { name: "Called", value: (row) => row.called },
  {
    name: "Category",
    value: (row) => categories[row.category].name,
    cell: ({ category }) =>
      el("td.tight", {}, swatch(seriesColour(category)), categories[category].name),
  },
];
