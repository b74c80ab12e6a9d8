// The page of two runs.

/**
 * @param {string} id
 * @param {string} name
 * @param {?number} before
 * @param {?number} after
 */
function changeTile(id, name, before, after) {
  const delta = before === null || after === null ? null : after - before;
  const percent =
    delta && before
      ? ` (${delta > 0 ? "+" : "−"}${Math.abs((100 * delta) / before).toFixed(1)}%)`
      : "";
  return tile(
    id,
    name,
    sizeIn(`div.value${signClass(delta)}`, delta, signedText),
    `${bytesText(before)} → ${bytesText(after)}${percent}`,
  );
}

/** @param {?number} delta */
function signClass(delta) {
  return !delta ? "" : delta > 0 ? ".more" : ".less";
}

/**
 * @param {Changes} changes
 * @param {Category[]} categories
 */
function categoryChanges({ categoriesBefore, categoriesAfter }, categories) {
  const deltas = categoriesAfter.map((bytes, index) => bytes - categoriesBefore[index]);
  const changed = [...deltas.keys()]
    .filter((index) => deltas[index] !== 0)
    .sort((one, other) => Math.abs(deltas[other]) - Math.abs(deltas[one]));
  return el(
    "div.legend",
    { id: "categories" },
    changed.map((index) =>
      el(
        "span",
        { "data-name": categories[index].name },
        swatch(seriesColour(index)),
        `${categories[index].name} `,
        sizeIn("b", deltas[index], signedText),
      ),
    ),
  );
}

/**
 * @param {PageData} data
 * @param {Pair[]} pairs
 * @param {number} width
 * @returns {(Child | Child[])[]}
 */
function diffPage({ survey, warnings, categories }, pairs, width) {
  const chosen = view.index("side", pairs.length);
  const { before, after, changes } = pairs[chosen];
  const labels = pairs.map((pair) => {
    const delta = pair.after.figures.allocated - pair.before.figures.allocated;
    return `${pair.after.label} · ${signedText(delta)}`;
  });
  const top = d3.max([...before.history.samples, ...after.history.samples], topOf);
  const timeline = (/** @type {string} */ name, /** @type {Side} */ side) =>
    el(
      "div",
      {},
      el("h3", {}, name),
      timelineOf({
        course: side.history,
        categories,
        width: width > 900 ? width / 2 - 12 : width,
        height: 240,
        top,
      }),
    );
  // What explains the change comes before what offsets it.
  const leading = after.figures.allocated < before.figures.allocated ? -1 : 1;
  /** @type {Column<ChangedLine>[]} */
  const columns = [
    {
      name: "Change",
      value: (row) => leading * row.delta,
      cell: (row) => sizeIn(`td.number${signClass(row.delta)}`, row.delta, signedText),
    },
    .../** @type {Column<ChangedLine>[]} */ (placeColumns(categories)),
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
      el(
        "div.tiles",
        {},
        changeTile(
          "allocated",
          "Allocated peak",
          before.figures.allocated,
          after.figures.allocated,
        ),
        changeTile("reserved", "Reserved peak", before.figures.reserved, after.figures.reserved),
        changeTile(
          "footprint",
          "Footprint peak",
          before.figures.footprint,
          after.figures.footprint,
        ),
      ),
      categoryChanges(changes, categories),
      changes.circumstances !== "" && el("pre.note", {}, changes.circumstances.trim()),
    ),
    section(
      "Timelines",
      timelineChoices(),
      el("div.both", {}, timeline("Before", before), timeline("After", after)),
    ),
    weights.length > 0 && flameSection(changes.tree, weights, width, true),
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
