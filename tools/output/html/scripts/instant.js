// What was alive at the instants that a page can show.

/**
 * `key` names it in the address. `sample` is where it stands on the timeline.
 * @typedef {{key: string, title: string, time: number, sample: number, allocated: number,
 *   reserved: number, landmark: ?Landmark}} Instant
 * @typedef {{group: Group, bytes: number, count: number, rounding: number}} Held
 */

/**
 * The index of the last sample that is not past `value`; 0 if all are.
 * @param {Sample[]} samples
 * @param {"turn" | "time"} field
 * @param {number} value
 * @returns {number}
 */
function sampleAt(samples, field, value) {
  const after = d3.bisector((/** @type {Sample} */ one) => one[field]).right(samples, value);
  return Math.max(after - 1, 0);
}

/**
 * @param {Course} course
 * @returns {Instant[]}
 */
function landmarksOf({ landmarks, samples }) {
  const ooms = landmarks.filter((one) => one.what === "oom");
  return landmarks.map((landmark) => {
    const number =
      ooms.length > 1 && landmark.what === "oom" ? ` ${ooms.indexOf(landmark) + 1}` : "";
    // Many events can have one time.
    const isPeak = (/** @type {Sample} */ one) => one.allocated === landmark.allocated;
    const exact = landmark.what === "peak" ? samples.findIndex(isPeak) : -1;
    return {
      ...landmark,
      key: landmark.what + number.trim(),
      title:
        { peak: "the peak", oom: number ? "OOM" : "the OOM", end: "the end" }[landmark.what] +
        number,
      sample: exact >= 0 ? exact : sampleAt(samples, "time", landmark.time),
      landmark,
    };
  });
}

/**
 * @param {Course} course
 * @param {string} key
 * @returns {Instant}
 */
function instantOf(course, key) {
  const landmarks = landmarksOf(course);
  const named = landmarks.find((one) => one.key === key);
  const sample = /^\d+$/.test(key) ? course.samples[Number(key)] : undefined;
  if (
    named ||
    !sample ||
    (Number(key) === landmarks[0].sample && sample.allocated === landmarks[0].allocated)
  ) {
    return named || landmarks[0];
  }
  const mark = course.marks.find((one) => one.turn === sample.turn);
  const title = mark ? `the mark ${mark.name}` : `event ${sample.turn.toLocaleString("en")}`;
  return { ...sample, key, title, sample: Number(key), landmark: null };
}

/**
 * @param {Course} course
 * @param {Instant} instant
 * @returns {Held[]}
 */
function heldAt(course, instant) {
  const lists = instant.landmark ? [instant.landmark] : course.samples.slice(0, instant.sample + 1);
  /** @type {Map<number, Held>} */
  const latest = new Map();
  for (const { amounts } of lists.reverse()) {
    for (let at = 0; at < amounts.length; at += 4) {
      if (!latest.has(amounts[at])) {
        const [index, bytes, count, rounding] = amounts.slice(at, at + 4);
        latest.set(index, { group: course.groups[index], bytes, count, rounding });
      }
    }
  }
  return [...latest.values()].filter((held) => held.count > 0);
}

/**
 * For each sample, the bytes in each of `count` series.
 * @param {Course} course
 * @param {number} count
 * @param {(group: Group) => number} seriesOf
 * @param {boolean} roundingIsLast whether it goes to the last series, as among categories
 * @param {(levels: Float64Array) => void} visit gets the same array each time
 */
function forEachLevel(course, count, seriesOf, roundingIsLast, visit) {
  const series = course.groups.map(seriesOf);
  const levels = new Float64Array(count);
  const bytes = new Float64Array(series.length);
  const rounding = new Float64Array(series.length);
  for (const { amounts } of course.samples) {
    for (let at = 0; at < amounts.length; at += 4) {
      const group = amounts[at];
      const moved = roundingIsLast ? amounts[at + 3] - rounding[group] : 0;
      levels[series[group]] += amounts[at + 1] - bytes[group] - moved;
      levels[count - 1] += moved;
      bytes[group] = amounts[at + 1];
      rounding[group] = amounts[at + 3];
    }
    visit(levels);
  }
}

/**
 * For each sample: the size of each series, and its top when they are stacked in `order`.
 * @typedef {{order: number[], names: string[], meanings: string[], sizes: number[][],
 *   tops: number[][]}} Layers
 * @type {WeakMap<Course, Map<string, Layers>>}
 */
const knownLayers = new WeakMap();

/**
 * @param {Course} course
 * @param {Category[]} categories
 * @param {boolean} bySite
 * @returns {Layers}
 */
function layersOf(course, categories, bySite) {
  const known = knownLayers.get(course) || new Map();
  knownLayers.set(course, known);
  if (!known.has(String(bySite))) {
    const lines = bySite ? largestLines(course, categories.length - 1) : [];
    /** @type {Layers} */
    const layers = {
      names: categories.map((category, index) => {
        const site = index < lines.length ? lineText(course.lines[lines[index]]) : "other sites";
        return bySite ? site : category.name;
      }),
      meanings: categories.map((category) => (bySite ? "" : category.meaning)),
      // What is steady makes the best floor.
      order: bySite ? [...categories.keys()] : [0, 2, 5, 6, 1, 7, 3, 4],
      sizes: [],
      tops: [],
    };
    const seriesOf = (/** @type {Group} */ group) =>
      bySite ? (lines.indexOf(group.line) + categories.length) % categories.length : group.category;
    forEachLevel(course, categories.length, seriesOf, !bySite, (levels) => {
      let top = 0;
      const tops = Array.from(levels);
      for (const series of layers.order) {
        tops[series] = top += levels[series];
      }
      layers.sizes.push(Array.from(levels));
      layers.tops.push(tops);
    });
    known.set(String(bySite), layers);
  }
  return known.get(String(bySite));
}

/**
 * Those that ever hold most, with the steadiest first.
 * @param {Course} course
 * @param {number} count
 */
function largestLines(course, count) {
  const highs = course.lines.map(() => 0);
  const sums = course.lines.map(() => 0);
  forEachLevel(
    course,
    highs.length,
    (group) => group.line,
    false,
    (levels) => {
      for (let line = 0; line < levels.length; line += 1) {
        highs[line] = Math.max(highs[line], levels[line]);
        sums[line] += levels[line];
      }
    },
  );
  const largest = [...highs.keys()].sort((one, other) => highs[other] - highs[one]).slice(0, count);
  return largest.sort((one, other) => sums[other] / highs[other] - sums[one] / highs[one]);
}
