// The page of one run.

/** @typedef {Line & Omit<Group, keyof Leaves> & {bytes: number, count: number}} SiteRow */

/**
 * @param {Course} course
 * @param {Held[]} held
 * @param {Category[]} categories
 */
function sitesOf(course, held, categories) {
  /** @type {Map<string, SiteRow>} */
  const rows = new Map();
  for (const { group, bytes, count } of held) {
    const key = JSON.stringify([group.line, group.category, group.dtype, group.shape, group.pool]);
    const row = rows.get(key) || { ...course.lines[group.line], ...group, bytes: 0, count: 0 };
    rows.set(key, { ...row, bytes: row.bytes + bytes, count: row.count + count });
  }
  const total = sum(held.map((one) => one.bytes));
  /** @type {Column<SiteRow>[]} */
  const columns = [
    { name: "Size", value: (row) => row.bytes, cell: (row) => sizeIn("td.number", row.bytes) },
    {
      name: "Share",
      value: (row) => row.bytes,
      cell: (row) => el("td.number.faint", {}, percentText(row.bytes, total)),
    },
    {
      name: "Blocks",
      value: (row) => row.count,
      cell: (row) => el("td.number", {}, String(row.count)),
    },
    .../** @type {Column<SiteRow>[]} */ (placeColumns(categories)),
    { name: "Dtype", value: (row) => row.dtype, cell: (row) => el("td.code", {}, row.dtype) },
    { name: "Shape", value: (row) => row.shape, cell: (row) => el("td.code", {}, row.shape) },
    {
      name: "Pool",
      value: (row) => row.pool || "direct",
      cell: (row) => el("td.tight", {}, row.pool || "direct"),
    },
  ];
  return tableOf(columns, [...rows.values()], (row) => row.bytes, bytesText);
}

/**
 * @param {Held[]} held
 * @param {Category[]} categories
 */
function categoriesOf(held, categories) {
  const bytes = categories.map(() => 0);
  for (const one of held) {
    bytes[one.group.category] += one.bytes - one.rounding;
    bytes[bytes.length - 1] += one.rounding;
  }
  const present = [...bytes.keys()]
    .filter((index) => bytes[index] > 0)
    .sort((one, other) => bytes[other] - bytes[one]);
  return [
    el(
      "div.gauge",
      {},
      present.map((index) =>
        el("span", { style: `flex: ${bytes[index]}; background: ${seriesColour(index)}` }),
      ),
    ),
    el(
      "div.legend",
      { id: "categories" },
      present.map((index) =>
        el(
          "span",
          { title: categories[index].meaning, "data-name": categories[index].name },
          swatch(seriesColour(index)),
          `${categories[index].name} `,
          sizeIn("b", bytes[index]),
        ),
      ),
    ),
  ];
}

/**
 * @param {Course} course
 * @param {Instant} instant
 */
function instantChoices(course, instant) {
  const options = landmarksOf(course).map(({ key, title }) => [key, title.replace(/^the /, "")]);
  const marks = course.marks.map(({ name, turn }) =>
    el("option", { value: sampleAt(course.samples, "turn", turn) }, name),
  );
  const choose = (/** @type {string} */ at) => view.set({ at });
  return [
    marks.length > 0 &&
      el(
        "select",
        {
          id: "marks",
          "aria-label": "Go to a mark",
          change: (event) => choose(event.target.value),
        },
        el("option", { value: "" }, "Marks"),
        marks,
      ),
    choice("Instant", options, instant.key, choose),
  ];
}

/**
 * @param {PageData} data
 * @param {Side[]} sides
 * @param {number} width
 * @returns {(Child | Child[])[]}
 */
function reportPage({ first, survey, warnings, categories }, sides, width) {
  const chosen = view.index("side", sides.length, first);
  const side = sides[chosen];
  const course = side.history;
  const { verdict } = side;
  const oom =
    verdict &&
    landmarksOf(course).find((one) => one.key.startsWith("oom") && one.time === verdict.time);
  const instant = instantOf(course, view.get("at", oom ? oom.key : "peak"));
  const held = heldAt(course, instant);
  const unzoom =
    view.get("to") !== "" &&
    el(
      "button.link",
      { id: "unzoom", click: () => view.set({ from: "", to: "" }) },
      "Show the whole run",
    );
  const levels = el(
    "p.faint",
    { id: "instant" },
    `${timeText(instant.time, 0.001)} · `,
    sizeIn("b", instant.allocated),
    " allocated · ",
    sizeIn("span", instant.reserved),
    " reserved",
  );
  return [
    pageHeader(
      "vramtap",
      side,
      sides.map((one) =>
        [one.label, bytesText(one.figures.allocated), ...(one.verdict ? ["OOM"] : [])].join(" · "),
      ),
      chosen,
    ),
    warningsOf([...warnings, ...side.warnings]),
    verdict && verdictOf(verdict),
    side.findings.map(findingOf),
    figuresOf(side),
    survey !== "" && el("pre.note", {}, survey.trim()),
    section(
      "Timeline",
      [unzoom, ...timelineChoices()],
      timelineOf({ course, categories, width, height: 300, instant }),
      el(
        "p.faint.hint",
        {},
        "Click to see what was alive, and drag to zoom. ",
        "Keys: ← → with or without Shift, + − and Esc.",
      ),
    ),
    section(
      `Alive at ${instant.title}`,
      instantChoices(course, instant),
      levels,
      categoriesOf(held, categories),
    ),
    held.length > 0 &&
      flameSection(
        course.tree,
        held.map(({ group, bytes }) => ({ ...group, bytes })),
        width,
        false,
      ),
    held.length > 0 && section("Sites", [], sitesOf(course, held, categories)),
    mapSection(course, instant, width),
    side.regions !== "" && section("Regions", [], el("pre.note", {}, side.regions)),
  ];
}
