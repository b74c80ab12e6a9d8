// The page of one run.

/**
 * @typedef {Line & Omit<Group, keyof Leaves> &
 *   {bytes: number, count: number, dead: number}} SiteRow
 */

/** @type {Column<SiteRow>} Its cell is empty if no byte is known to be dead. */
const DEAD_COLUMN = {
  name: "Dead",
  value: (row) => row.dead,
  cell: (row) => el("td.number.dead", {}, row.dead > 0 && sizeEl("span", row.dead)),
};

/**
 * @param {Timeline} timeline
 * @param {LiveGroup[]} live
 */
function sitesOf(timeline, live) {
  /** @type {Map<string, SiteRow>} */
  const rows = new Map();
  for (const { group, bytes, count, dead } of live) {
    const key = JSON.stringify([group.line, group.category, group.dtype, group.shape, group.pool]);
    const line = timeline.lines[group.line];
    const row = rows.get(key) || { ...line, ...group, bytes: 0, count: 0, dead: 0 };
    row.bytes += bytes;
    row.count += count;
    row.dead += dead;
    rows.set(key, row);
  }
  const total = sum(live.map((one) => one.bytes));
  /** @type {Column<SiteRow>[]} */
  const columns = [
    { name: "Size", value: (row) => row.bytes, cell: (row) => sizeEl("td.number", row.bytes) },
    {
      name: "Share",
      value: (row) => row.bytes,
      cell: (row) => el("td.number.faint", {}, percentText(row.bytes, total)),
    },
    ...(hasDead(timeline) ? [DEAD_COLUMN] : []),
    { name: "Blocks", value: (row) => row.count, kind: "td.number" },
    ...PLACE_COLUMNS,
    { name: "Dtype", value: (row) => row.dtype, kind: "td.code" },
    { name: "Shape", value: (row) => row.shape, kind: "td.code" },
    { name: "Pool", value: (row) => row.pool || "direct", kind: "td.tight" },
  ];
  return tableOf(columns, [...rows.values()], (row) => row.bytes, bytesText);
}

/** @param {LiveGroup[]} live */
function categoriesOf(live) {
  const bytes = categories.map(() => 0);
  for (const one of live) {
    bytes[one.group.category] += one.bytes - one.rounding;
    bytes[bytes.length - 1] += one.rounding;
  }
  const parts = largestFirst(bytes).map((index) =>
    el("span", { style: `flex: ${bytes[index]}; background: ${seriesColour(index)}` }),
  );
  return [el("div.gauge", {}, parts), categoryLegend(bytes, false)];
}

/**
 * @param {Timeline} timeline
 * @param {Instant} instant
 */
function instantChoices(timeline, instant) {
  const options = keyInstantsOf(timeline).map((one) => [one.key, one.title.replace(/^the /, "")]);
  const marks = timeline.marks.map(({ name, turn }) =>
    el("option", { value: sampleAt(timeline.samples, "turn", turn) }, name),
  );
  const choose = (/** @type {string} */ at) => view.set({ at });
  const markChooser = el(
    "select",
    { id: "marks", "aria-label": "Go to a mark", change: (event) => choose(event.target.value) },
    el("option", { value: "" }, "Marks"),
    marks,
  );
  const buttons = choice("Instant", Object.fromEntries(options), instant.key, choose);
  return [marks.length > 0 && markChooser, buttons];
}

/**
 * @param {PageData} data
 * @param {DeviceReport[]} devices
 * @param {number} width
 * @returns {(Child | Child[])[]}
 */
function reportPage({ first, survey, warnings }, devices, width) {
  const chosen = view.index("side", devices.length, first);
  const device = devices[chosen];
  const { history: timeline, verdict } = device;
  const labels = devices.map(
    (one) => `${one.label} · ${bytesText(one.figures.allocated)}${one.verdict ? " · OOM" : ""}`,
  );
  const oom =
    verdict &&
    keyInstantsOf(timeline).find((one) => one.what === "oom" && one.time === verdict.time);
  const instant = instantOf(timeline, view.get("at", oom ? oom.key : "peak"));
  const live = liveGroupsAt(timeline, instant);
  const choices = instantChoices(timeline, instant);
  const weights = live.map(({ group, bytes }) => ({ ...group, bytes }));
  const unzoom = el(
    "button.link",
    { id: "unzoom", click: () => view.set({ from: "", to: "" }) },
    "Show the whole run",
  );
  const remedies = device.remedies && remediesSection(device.remedies, width);
  const dead = sum(live.map((one) => one.dead));
  const levels = el(
    "p.faint",
    { id: "instant" },
    `${timeText(timeline, instant.time, 0.001)} · `,
    sizeEl("b", instant.allocated),
    " allocated · ",
    sizeEl("span", instant.reserved),
    " reserved",
    dead > 0 && [" · ", sizeEl("span.dead", dead), " dead"],
  );
  return [
    pageHeader("vramtap", device, labels, chosen),
    warningsOf([...warnings, ...device.warnings]),
    verdict && verdictOf(verdict),
    device.findings.map(findingOf),
    verdict && remedies,
    figuresOf(device),
    survey !== "" && el("pre.note", {}, survey.trim()),
    section(
      "Timeline",
      [view.get("to") !== "" && unzoom, ...timelineChoices()],
      timelineOf(timeline, { width, height: 300, instant }),
      el(
        "p.faint.hint",
        {},
        "Click to see what was alive, and drag to zoom. ",
        "Keys: ← → with or without Shift, + − and Esc.",
      ),
    ),
    section(`Alive at ${instant.title}`, choices, levels, categoriesOf(live)),
    live.length > 0 && flameSection(timeline.tree, weights, instant.paths, width, false),
    live.length > 0 && section("Sites", [], sitesOf(timeline, live)),
    !verdict && remedies,
    device.sections.map(({ title, text }) => section(title, [], el("pre.note", {}, text))),
    mapSection(timeline, instant, width),
    device.regions !== "" && section("Regions", [], el("pre.note", {}, device.regions)),
  ];
}
