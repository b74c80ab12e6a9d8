// What was alive at the instants that a page can show.

/**
 * A key instant, or else a sample, which has no `what`. `key` names it in the URL. `sample` is the
 * index of its sample.
 * @typedef {Partial<KeyInstant> & {key: string, title: string, time: number, sample: number,
 *   allocated: number, reserved: number, amounts: Amounts, dead: DeadChanges}} Instant
 * @typedef {{group: Group, bytes: number, count: number, rounding: number, dead: number}} LiveGroup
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
 * @param {Timeline} timeline
 * @returns {Instant[]}
 */
function keyInstantsOf({ landmarks: keyInstants, samples }) {
  const ooms = keyInstants.filter((one) => one.what === "oom");
  return keyInstants.map((instant) => {
    const { what, time, allocated } = instant;
    // Many events can have the same time, so the peak's sample is found by its size.
    const exact = what === "peak" ? samples.findIndex((one) => one.allocated === allocated) : -1;
    const sample = exact >= 0 ? exact : sampleAt(samples, "time", time);
    if (what === "oom" && ooms.length > 1) {
      const number = ooms.indexOf(instant) + 1;
      return { ...instant, sample, key: `oom${number}`, title: `OOM ${number}` };
    }
    return { ...instant, sample, key: what, title: what === "oom" ? "the OOM" : `the ${what}` };
  });
}

/**
 * @param {Timeline} timeline
 * @param {string} key
 * @returns {Instant}
 */
function instantOf(timeline, key) {
  const keyInstants = keyInstantsOf(timeline);
  const [peak] = keyInstants;
  const sample = /^\d+$/.test(key) ? timeline.samples[Number(key)] : undefined;
  if (!sample || (Number(key) === peak.sample && sample.allocated === peak.allocated)) {
    return keyInstants.find((one) => one.key === key) || peak;
  }
  const mark = timeline.marks.find((one) => one.turn === sample.turn);
  const title = mark ? `the mark ${mark.name}` : `event ${sample.turn.toLocaleString("en")}`;
  return { ...sample, key, title, sample: Number(key) };
}

/** @param {Timeline} timeline */
function hasDead({ samples, landmarks: keyInstants }) {
  return [...keyInstants, ...samples].some((instant) => instant.dead.length > 0);
}

/**
 * @param {number[]} sums
 * @param {DeadChanges} changes
 * @param {(index: number) => number} sumOf which of the sums a group counts towards
 */
function addDead(sums, changes, sumOf) {
  for (let at = 0; at < changes.length; at += 2) {
    sums[sumOf(changes[at])] += changes[at + 1];
  }
  return sums;
}

/**
 * @param {Timeline} timeline
 * @param {Instant} instant
 * @returns {LiveGroup[]}
 */
function liveGroupsAt(timeline, instant) {
  // A key instant lists all its groups, but a sample only those that changed.
  const lists = instant.what ? [instant] : timeline.samples.slice(0, instant.sample + 1);
  const dead = timeline.groups.map(() => 0);
  for (const list of lists) {
    addDead(dead, list.dead, (index) => index);
  }
  /** @type {Map<number, LiveGroup>} */
  const latest = new Map();
  for (const { amounts } of lists.reverse()) {
    for (let at = 0; at < amounts.length; at += 4) {
      if (!latest.has(amounts[at])) {
        const [index, bytes, count, rounding] = amounts.slice(at, at + 4);
        const group = timeline.groups[index];
        latest.set(index, { group, bytes, count, rounding, dead: dead[index] });
      }
    }
  }
  return [...latest.values()].filter((live) => live.count > 0);
}

/**
 * Yields for each sample the bytes in each of `count` series. It reuses one array.
 * @param {Timeline} timeline
 * @param {number} count
 * @param {(group: Group) => number} seriesOf
 * @param {boolean} roundingIsOther whether rounding counts towards the last series, "other"
 */
function* levelsOf(timeline, count, seriesOf, roundingIsOther) {
  const series = timeline.groups.map(seriesOf);
  const levels = new Float64Array(count);
  const bytes = new Float64Array(series.length);
  const rounding = new Float64Array(series.length);
  for (const { amounts } of timeline.samples) {
    for (let at = 0; at < amounts.length; at += 4) {
      const group = amounts[at];
      const moved = roundingIsOther ? amounts[at + 3] - rounding[group] : 0;
      levels[series[group]] += amounts[at + 1] - bytes[group] - moved;
      levels[count - 1] += moved;
      bytes[group] = amounts[at + 1];
      rounding[group] = amounts[at + 3];
    }
    yield levels;
  }
}

/**
 * For each sample, the dead bytes in each series.
 * @param {Timeline} timeline
 * @param {(group: Group) => number} seriesOf
 */
function deadLevelsOf(timeline, seriesOf) {
  const series = timeline.groups.map(seriesOf);
  const sumOf = (/** @type {number} */ index) => series[index];
  const none = () => categories.map(() => 0);
  const running = none();
  const levels = timeline.samples.map(({ dead }) => [...addDead(running, dead, sumOf)]);
  // Of a job that was cut short, the summary can judge more blocks than the events can.
  const [peak] = keyInstantsOf(timeline);
  if (timeline.samples[peak.sample].allocated === peak.allocated) {
    levels[peak.sample] = addDead(none(), peak.dead, sumOf);
  }
  return levels;
}

/**
 * The series of a stacked timeline. `order` lists them from the bottom up, and `sizes` has their
 * bytes at each sample. `dead` has how many of those are never used again.
 * @typedef {{order: number[], names: string[], meanings: string[], sizes: number[][],
 *   dead: number[][]}} Layers
 */

// These vary most, so they lie on top, in this order. All other categories lie below them.
const TOP_CATEGORIES = ["gradients", "other", "retained", "kv_cache", "activations", "temporaries"];

/**
 * @param {Timeline} timeline
 * @returns {Layers}
 */
function layersByCategory(timeline) {
  const names = categories.map((category) => category.name);
  const height = (/** @type {number} */ index) => TOP_CATEGORIES.indexOf(names[index]);
  const levels = levelsOf(timeline, names.length, (group) => group.category, true);
  return {
    order: [...names.keys()].sort((one, other) => height(one) - height(other)),
    names,
    meanings: categories.map((category) => category.meaning),
    sizes: Array.from(levels, (level) => [...level]),
    dead: deadLevelsOf(timeline, (group) => group.category),
  };
}

/**
 * There are as many series as categories. The last has all the smaller sites.
 * @param {Timeline} timeline
 * @returns {Layers}
 */
function layersBySite(timeline) {
  const last = categories.length - 1;
  const lines = largestLines(timeline, last);
  const names = lines.map((line) => lineText(timeline.lines[line]));
  const seriesOf = (/** @type {Group} */ { line }) =>
    lines.includes(line) ? lines.indexOf(line) : last;
  return {
    order: [...categories.keys()],
    names: categories.map((_, index) => (index < names.length ? names[index] : "other sites")),
    meanings: categories.map(() => ""),
    sizes: Array.from(levelsOf(timeline, last + 1, seriesOf, false), (level) => [...level]),
    dead: deadLevelsOf(timeline, seriesOf),
  };
}

/** @type {Record<"category" | "site", WeakMap<Timeline, Layers>>} */
const layerCaches = { category: new WeakMap(), site: new WeakMap() };

/** @param {Timeline} timeline */
function layersOf(timeline) {
  const bySite = view.get("by") === "site";
  const cache = bySite ? layerCaches.site : layerCaches.category;
  const layers = cache.get(timeline) || (bySite ? layersBySite : layersByCategory)(timeline);
  cache.set(timeline, layers);
  return layers;
}

/**
 * The indices of the `count` lines with the highest peaks. Those that vary least come first.
 * @param {Timeline} timeline
 * @param {number} count
 */
function largestLines(timeline, count) {
  const highs = timeline.lines.map(() => 0);
  const sums = timeline.lines.map(() => 0);
  for (const levels of levelsOf(timeline, highs.length, (group) => group.line, false)) {
    for (let line = 0; line < levels.length; line += 1) {
      highs[line] = Math.max(highs[line], levels[line]);
      sums[line] += levels[line];
    }
  }
  const largest = [...highs.keys()].sort((one, other) => highs[other] - highs[one]).slice(0, count);
  return largest.sort((one, other) => sums[other] / highs[other] - sums[one] / highs[one]);
}
