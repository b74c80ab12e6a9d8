// The top of the page: what ran, the verdict, the figures, and the categories.

/** @type {Category[]} Set once, when the data is unpacked. The last is "other". */
let categories = [];

const GREY = "var(--series-other)";

/**
 * The last series is grey. One that page.css has no colour for gets a hue of its own.
 * @param {number} index of a category, or of a site when the timeline is stacked by site
 */
function seriesColour(index) {
  const fallback = `hsl(${(index * 100) % 360} 50% 45%)`;
  return index === categories.length - 1 ? GREY : `var(--series-${index}, ${fallback})`;
}

/**
 * @param {string} title
 * @param {DeviceReport} device
 * @param {string[]} labels one for each process and device that can be chosen
 * @param {number} chosen
 */
function pageHeader(title, device, labels, chosen) {
  document.title = `${title} · ${device.command}`;
  const reset = { at: "", from: "", to: "", focus: "", with: "" };
  const chooser = el(
    "select",
    {
      id: "side",
      "aria-label": "Process and device",
      change: (event) => view.set({ ...reset, side: event.target.value }),
    },
    labels.map((label, index) =>
      el("option", index === chosen ? { value: index, selected: "" } : { value: index }, label),
    ),
  );
  const theme = viewChoice("theme", "Theme", { auto: "Auto", light: "Light", dark: "Dark" });
  return el(
    "header",
    {},
    el("div.bar", {}, el("p.brand", {}, title), labels.length > 1 && chooser, theme),
    el("h1", {}, device.command),
    el("p.facts", {}, device.facts.filter(Boolean).join(" · ")),
  );
}

/** @param {string[]} sentences */
function warningsOf(sentences) {
  return sentences.map((sentence) => el("p.note.warning", {}, sentence));
}

/** @param {Advice} advice */
function detailsOf(advice) {
  const evidence = advice.evidence.map((sentence) => el("p.place", {}, sentence));
  return [...evidence, advice.remedy !== "" && el("p.remedy", {}, advice.remedy)];
}

/** @param {AccountRow[]} account */
function accountOf(account) {
  /** @type {Record<string, string>} */
  const colours = {
    "in use": seriesColour(3),
    cached: seriesColour(4),
    "other pools": seriesColour(2),
    "CUDA overhead": GREY,
    "other processes": seriesColour(1),
    free: "var(--free)",
  };
  const colourOf = (/** @type {AccountRow} */ row) => colours[row.name] || "transparent";
  const parts = account
    .slice(0, -1)
    .map((row) =>
      el("span", { style: `flex: ${Math.max(row.bytes || 0, 0)}; background: ${colourOf(row)}` }),
    );
  const rows = account.map((row) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, swatch(colourOf(row)), row.name),
      sizeEl("td.number", row.bytes),
      el("td.faint", {}, row.remark),
    ),
  );
  return el("div.account", {}, el("div.gauge", {}, parts), el("table", {}, el("tbody", {}, rows)));
}

/** @param {Verdict} verdict */
function verdictOf(verdict) {
  const causes = verdict.causes.map((cause, index) =>
    el("div", {}, el("p", {}, (index > 0 ? "Also: " : "") + cause.message), detailsOf(cause)),
  );
  const words = el(
    "div",
    {},
    el("h2", {}, verdict.headline),
    el("p.place", {}, verdict.place),
    causes,
    verdict.postscripts.map((sentence) => el("p.faint", {}, sentence)),
  );
  return el("section.note.verdict", {}, words, accountOf(verdict.account));
}

/** @param {Advice} finding */
function findingOf(finding) {
  return el("section.note.finding", {}, el("h2", {}, finding.message), detailsOf(finding));
}

const TILE_NAMES = {
  allocated: "Allocated peak",
  reserved: "Reserved peak",
  footprint: "Footprint peak",
  need: "Needs free",
};

/**
 * @param {keyof TILE_NAMES} id
 * @param {Element} value
 * @param {string} remark
 */
function tile(id, value, remark) {
  const name = el("div.faint", {}, TILE_NAMES[id]);
  return el("div.tile", { id }, name, value, el("div.faint", {}, remark));
}

/** @param {DeviceReport} device */
function figuresOf({ figures, notes }) {
  const card = figures.total > 0 ? `the card has ${bytesText(figures.total)}` : "";
  const outside = figures.others.length > 0 ? [`Also up to ${figures.others.join(", ")}.`] : [];
  const tiles = [
    tile("allocated", sizeEl("div.value", figures.allocated), figures.allocatedIs),
    tile("reserved", sizeEl("div.value", figures.reserved), "cache included"),
    tile("footprint", sizeEl("div.value", figures.footprint), figures.footprintIs),
    tile("need", el("div.value", {}, figures.need), card),
  ];
  const sentences = [...notes, ...outside].map((sentence) => el("p.faint", {}, sentence));
  return el("section", {}, el("div.tiles", {}, tiles), sentences);
}

/**
 * The indices of the categories that are not zero, largest first.
 * @param {number[]} bytes for each category
 */
function largestFirst(bytes) {
  return [...bytes.keys()]
    .filter((index) => bytes[index] !== 0)
    .sort((one, other) => Math.abs(bytes[other]) - Math.abs(bytes[one]));
}

/**
 * @param {number[]} bytes for each category
 * @param {boolean} isSigned
 */
function categoryLegend(bytes, isSigned) {
  const entries = largestFirst(bytes).map((index) => {
    const { name, meaning } = categories[index];
    const size = sizeEl("b", bytes[index], isSigned ? signedText : bytesText);
    const attributes = { title: isSigned ? "" : meaning, "data-name": name };
    return el("span", attributes, swatch(seriesColour(index)), `${name} `, size);
  });
  return el("div.legend", { id: "categories" }, entries);
}
