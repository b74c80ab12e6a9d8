// The top of the page: who ran, the verdict, and the figures.

/**
 * @param {string} title
 * @param {Side} side
 * @param {string[]} labels of all that can be chosen
 * @param {number} chosen
 */
function pageHeader(title, side, labels, chosen) {
  document.title = `${title} · ${side.command}`;
  const reset = { at: "", from: "", to: "", focus: "" };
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
  const themes = [
    ["auto", "Auto"],
    ["light", "Light"],
    ["dark", "Dark"],
  ];
  return el(
    "header",
    {},
    el(
      "div.bar",
      {},
      el("p.brand", {}, title),
      labels.length > 1 && chooser,
      viewChoice("theme", "Theme", themes),
    ),
    el("h1", {}, side.command),
    el("p.facts", {}, side.facts.filter(Boolean).join(" · ")),
  );
}

/** @param {string[]} sentences */
function warningsOf(sentences) {
  return sentences.map((sentence) => el("p.note.warning", {}, sentence));
}

/** @param {Advice} advice */
function detailsOf(advice) {
  return [
    ...advice.evidence.map((sentence) => el("p.place", {}, sentence)),
    el("p.remedy", {}, advice.remedy),
  ];
}

/** @param {AccountRow[]} account */
function accountOf(account) {
  /** @type {Record<string, string>} */
  const colours = {
    "in use": seriesColour(3),
    cached: seriesColour(4),
    "other pools": seriesColour(2),
    "CUDA overhead": seriesColour(7),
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
      sizeIn("td.number", row.bytes),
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

/**
 * @param {string} id
 * @param {string} name
 * @param {HTMLElement} value
 * @param {string} remark
 */
function tile(id, name, value, remark) {
  return el("div.tile", { id }, el("div.faint", {}, name), value, el("div.faint", {}, remark));
}

/** @param {Side} side */
function figuresOf({ figures, notes }) {
  const inUse = figures.isUpperBound ? "at most: a pool's use is not seen" : "in use";
  const card = figures.total > 0 ? `the card has ${bytesText(figures.total)}` : "";
  const outside = figures.others.length > 0 ? [`Also up to ${figures.others.join(", ")}.`] : [];
  return el(
    "section",
    {},
    el(
      "div.tiles",
      {},
      tile("allocated", "Allocated peak", sizeIn("div.value", figures.allocated), inUse),
      tile("reserved", "Reserved peak", sizeIn("div.value", figures.reserved), "cache included"),
      tile(
        "footprint",
        "Footprint peak",
        sizeIn("div.value", figures.footprint),
        figures.footprint === null ? "NVML did not show this process" : "as nvidia-smi shows it",
      ),
      tile("need", "Needs free", el("div.value", {}, figures.need), card),
    ),
    [...notes, ...outside].map((sentence) => el("p.faint", {}, sentence)),
  );
}
