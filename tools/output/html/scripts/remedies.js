// Remedies to tick, and the steps as they would then run, against the card's size.

const MIB = 2 ** 20;

/**
 * @param {Remedies} remedies
 * @param {Outcome} outcome
 * @param {number} width
 */
function predictedTimeline({ room, outcomes: [plain] }, outcome, width) {
  const height = 220;
  const right = width - MARGIN.right;
  const need = Math.max(plain.required, outcome.required);
  // A card that is far larger would flatten all the rest.
  const showsCard = room <= 4 * need;
  const top = 1.06 * Math.max(need, showsCard ? room : 0);
  const y = d3.scaleLinear([0, top], [height - MARGIN.bottom, MARGIN.top]);
  const pointsOf = (/** @type {Outcome} */ { levels }) => {
    const x = d3.scaleLinear([0, Math.max(levels.length - 1, 1)], [MARGIN.left, right]);
    return levels.map((level, index) => [x(index), y(level * MIB)]);
  };
  const area = d3.area().y0(y(0));
  area.y1((/** @type {number[]} */ point) => point[1]);
  const ruler = (/** @type {string} */ kind, /** @type {number} */ bytes) =>
    el(`path.${kind}`, { d: `M${MARGIN.left},${y(bytes)}H${right}`, "data-bytes": bytes });
  const card = [
    ruler("card", room),
    el("text", { x: right, y: y(room) - 5, "text-anchor": "end" }, `the card: ${bytesText(room)}`),
  ];
  return el(
    "svg.timeline",
    { id: "predicted", width, height, role: "img", "aria-label": "Predicted memory, step by step" },
    sizeAxis(y, width, height),
    el("path.coarse", { d: area(pointsOf(plain)) }),
    el("path.predicted", { d: area(pointsOf(outcome)) }),
    ruler("footprint", outcome.required),
    showsCard && card,
  );
}

/**
 * @param {Remedy} remedy
 * @param {number} bit
 * @param {number} ticks
 */
function remedyChoice(remedy, bit, ticks) {
  const isTicked = (ticks & bit) !== 0;
  const box = el("input", {
    id: `remedy:${bit}`,
    type: "checkbox",
    change: () => view.set({ with: ticks ^ bit }),
    ...(isTicked ? { checked: "" } : {}),
  });
  return el(
    "div.tick",
    {},
    el("label", {}, box, el("b", {}, remedy.label), el("span.faint", {}, remedy.cost)),
    isTicked && remedy.line && el("pre.note", {}, remedy.line),
    isTicked && remedy.where && el("p", {}, remedy.where),
  );
}

/**
 * @param {Remedies} remedies
 * @param {number} width
 */
function remediesSection(remedies, width) {
  const ticks = view.index("with", remedies.outcomes.length, remedies.best);
  const outcome = remedies.outcomes[ticks];
  const doubt = outcome.fits === null ? "probably " : "";
  const judgement = doubt + (outcome.required <= remedies.room ? "fits" : "does not fit");
  const answer = el(
    "p",
    { id: "outcome" },
    ticks === 0 ? "As it is, it needs about " : `With ${outcome.name} it needs about `,
    sizeEl("b", outcome.required),
    `, which ${judgement} in ${bytesText(remedies.room)}. This is an estimate.`,
  );
  return section(
    "Remedies",
    [],
    remedies.notes.map((sentence) => el("p.faint", {}, sentence)),
    remedies.choices.map((remedy, index) => remedyChoice(remedy, 1 << index, ticks)),
    answer,
    predictedTimeline(remedies, outcome, width),
    el(
      "p.faint.hint",
      {},
      "Memory in use with CUDA's overhead, over the steps that decide the need. ",
      "Grey is the job as it is. The dashed line is the need, with fragmentation.",
    ),
  );
}
