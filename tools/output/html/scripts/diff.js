// The page of two runs.

/**
 * @param {"allocated" | "reserved" | "footprint"} figure
 * @param {Pair} pair
 */
function changeTile(figure, pair) {
  const before = pair.before.figures[figure];
  const after = pair.after.figures[figure];
  const delta = before === null || after === null ? null : after - before;
  const percent =
    delta && before
      ? ` (${delta > 0 ? "+" : "−"}${Math.abs((100 * delta) / before).toFixed(1)}%)`
      : "";
  const value = sizeEl(`div.value${signClass(delta)}`, delta, signedText);
  return tile(figure, value, `${bytesText(before)} → ${bytesText(after)}${percent}`);
}

/** @param {?number} delta */
function signClass(delta) {
  return !delta ? "" : delta > 0 ? ".more" : ".less";
}

/**
 * @param {PageData} data
 * @param {Pair[]} pairs
 * @param {number} width
 * @returns {(Child | Child[])[]}
 */
function diffPage({ survey, warnings }, pairs, width) {
  const chosen = view.index("side", pairs.length);
  const pair = pairs[chosen];
  const { before, after, changes } = pair;
  const labels = pairs.map((one) => {
    const delta = one.after.figures.allocated - one.before.figures.allocated;
    return `${one.after.label} · ${signedText(delta)}`;
  });
  const tiles = [
    changeTile("allocated", pair),
    changeTile("reserved", pair),
    changeTile("footprint", pair),
  ];
  const deltas = changes.categoriesAfter.map((bytes, at) => bytes - changes.categoriesBefore[at]);
  const top = d3.max([...before.history.samples, ...after.history.samples], topOf);
  const chartOptions = { width: width > 900 ? width / 2 - 12 : width, height: 240, top };
  const chart = (/** @type {string} */ name, /** @type {DeviceReport} */ device) =>
    el("div", {}, el("h3", {}, name), timelineOf(device.history, chartOptions));
  // Lines that moved in the same direction as the peak come first.
  const direction = after.figures.allocated < before.figures.allocated ? -1 : 1;
  /** @type {Column<ChangedLine>[]} */
  const columns = [
    {
      name: "Change",
      value: (row) => direction * row.delta,
      cell: (row) => sizeEl(`td.number${signClass(row.delta)}`, row.delta, signedText),
    },
    ...PLACE_COLUMNS,
    { name: "How", value: (row) => row.how },
  ];
  const weights = changes.lines.flatMap((line) =>
    line.sites.map((site) => ({ ...site, bytes: site.delta })),
  );
  return [
    pageHeader("vramtap diff", after, labels, chosen),
    warningsOf(warnings),
    survey !== "" && el("pre.note", {}, survey.trim()),
    el(
      "section",
      {},
      el("div.tiles", {}, tiles),
      categoryLegend(deltas, true),
      changes.circumstances !== "" && el("pre.note", {}, changes.circumstances.trim()),
    ),
    section(
      "Timelines",
      timelineChoices(),
      el("div.both", {}, chart("Before", before), chart("After", after)),
    ),
    weights.length > 0 && flameSection(changes.tree, weights, changes.paths, width, true),
    section(
      "Changed at the peak",
      [],
      weights.length > 0
        ? tableOf(columns, changes.lines, (row) => row.delta, signedText)
        : el("p", {}, "No site changed."),
    ),
    changes.regions !== "" && section("Changed regions", [], el("pre.note", {}, changes.regions)),
  ];
}
