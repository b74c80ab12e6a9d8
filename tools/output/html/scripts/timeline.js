// Allocated bytes, stacked, under the reserved and footprint lines.

/**
 * With `instant` the chart has a cursor and takes input. Its axis goes up to at least `top`.
 * @typedef {{width: number, height: number, instant?: Instant, top?: number}} ChartOptions
 */

const MARGIN = { left: 64, right: 12, top: 22, bottom: 26 };

// A job spends most of its time starting, so by default each event gets the same width.
function timelineChoices() {
  return [
    viewChoice("by", "Stack by", { category: "By category", site: "By site" }),
    viewChoice("axis", "Axis", { turn: "Events", time: "Time" }, { from: "", to: "" }),
  ];
}

/**
 * @param {any} y a scale of d3, from bytes to pixels
 * @param {number} width
 * @param {number} height
 */
function sizeAxis(y, width, height) {
  const top = y.domain()[1];
  const power = Math.floor(Math.log(Math.max(top, 1)) / Math.log(1024));
  const unit = 1024 ** power;
  const unitName = bytesText(unit).split(" ")[1];
  const axis = d3
    .axisLeft(d3.scaleLinear([0, top / unit], y.range()))
    .ticks(height / 70)
    .tickFormat((/** @type {number} */ size) => `${Number(size.toPrecision(4))} ${unitName}`)
    .tickSize(MARGIN.left + MARGIN.right - width);
  const group = el("g.axis", { transform: `translate(${MARGIN.left},0)` });
  return d3.select(group).call(axis).node();
}

class TimelineChart {
  /**
   * @param {Timeline} timeline
   * @param {ChartOptions} options
   */
  constructor(timeline, options) {
    this.timeline = timeline;
    this.options = options;
    const { samples, duration, coarse } = timeline;
    /** @type {"turn" | "time"} */
    this.field = view.get("axis") === "time" || coarse ? "time" : "turn";
    this.layers = layersOf(timeline);
    const lastTurn = samples[samples.length - 1].turn;
    this.end = this.field === "time" ? duration : lastTurn + Math.max(lastTurn / 200, 1);
    const from = options.instant ? Number(view.get("from")) : 0;
    const to = options.instant ? Number(view.get("to")) : 0;
    this.domain = from >= 0 && to > from && to <= this.end ? [from, to] : [0, this.end];
    this.right = options.width - MARGIN.right;
    this.x = d3.scaleLinear(this.domain, [MARGIN.left, this.right]);
    const [first, last] = this.domain.map((value) => sampleAt(samples, this.field, value));
    /** @type {number[]} */
    this.shown = d3.range(first, last + 1);
    const highest = d3.max(this.shown, (/** @type {number} */ index) => topOf(samples[index]));
    const top = Math.max(highest, options.top || 1, ...(coarse ? coarse.allocated : []));
    this.y = d3.scaleLinear([0, top * 1.04], [options.height - MARGIN.bottom, MARGIN.top]);
  }

  /** @param {number} index of a sample */
  pixelOfSample(index) {
    return Math.max(this.x(this.timeline.samples[index][this.field]), MARGIN.left);
  }

  /**
   * @param {number} time
   * @param {number} sample
   */
  pixelAt(time, sample) {
    return this.x(this.field === "time" ? time : this.timeline.samples[sample].turn);
  }

  /** @param {number} pixel */
  isVisible(pixel) {
    return pixel >= MARGIN.left && pixel <= this.right + 1;
  }

  /**
   * @param {string} kind
   * @param {number} pixel
   */
  verticalLine(kind, pixel) {
    return el(kind, { x1: pixel, x2: pixel, y1: MARGIN.top - 4, y2: this.y(0) });
  }

  draw() {
    const { width, height, instant } = this.options;
    const label = "Memory over the course of the run";
    const slider = instant && this.sliderAttributes(instant);
    const svg = el(
      "svg.timeline",
      { width, height, role: "img", "aria-label": label, ...slider },
      [sizeAxis(this.y, width, height), this.timeAxis()],
      this.levels(),
      this.flags(),
      instant && [this.cursor(instant), this.brush()],
    );
    return el("div", {}, svg, this.legend());
  }

  timeAxis() {
    const { width } = this.options;
    const { samples } = this.timeline;
    const timeOf = (/** @type {number} */ value) =>
      this.field === "time" ? value : samples[sampleAt(samples, "turn", value)].time;
    const ticks = this.x
      .ticks(width / 130)
      .filter((/** @type {number} */ value) => this.x(value) < width - 40);
    /** @type {number[][]} */
    const neighbours = d3.pairs(ticks.map(timeOf));
    const gaps = neighbours.map(([one, next]) => next - one);
    const precision = d3.median(gaps.filter(Boolean)) || 0.01;
    const axis = d3
      .axisBottom(this.x)
      .tickValues(ticks)
      .tickFormat((/** @type {number} */ value) =>
        timeText(this.timeline, timeOf(value), precision),
      );
    const group = el("g.axis", { transform: `translate(0,${this.y(0)})` });
    return d3.select(group).call(axis).node();
  }

  levels() {
    const { samples, coarse } = this.timeline;
    const { order, sizes, dead } = this.layers;
    const last = this.shown[this.shown.length - 1];
    const line = d3.line().curve(d3.curveStepAfter);
    const area = d3.area().curve(d3.curveStepAfter).y0(this.y(0));
    area.y1((/** @type {number[]} */ point) => point[1]);
    // The last sample gets a second point, so that it lasts to the end.
    const points = (/** @type {(index: number) => number} */ bytesAt) => [
      ...this.shown.map((index) => [this.pixelOfSample(index), this.y(bytesAt(index))]),
      [this.right, this.y(bytesAt(last))],
    ];
    const layers = order.map((series, position) => {
      const upToHere = order.slice(0, position + 1);
      const topAt = (/** @type {number} */ index) => sum(upToHere.map((one) => sizes[index][one]));
      const top = points(topAt);
      const layer = el("path.layer", { d: area(top), style: `fill: ${seriesColour(series)}` });
      if (this.shown.every((index) => dead[index][series] === 0)) {
        return [layer];
      }
      // Dead bytes include rounding, which a category leaves to "other".
      const low = points(
        (index) => topAt(index) - Math.min(dead[index][series], sizes[index][series]),
      );
      return [layer, el("path.dead", { d: bandPath(low, top) })];
    });
    return [
      // Each layer reaches down to the axis, and lower ones are painted over it. That avoids seams.
      ...layers.reverse().flat(),
      el("path.reserved", { d: line(points((index) => samples[index].reservedHigh)) }),
      samples[last].footprintHigh !== null &&
        el("path.footprint", { d: line(points((index) => samples[index].footprintHigh || 0)) }),
      ...(coarse ? this.leftOut(coarse, area) : []),
    ];
  }

  /**
   * Covers the time whose events were left out, and draws there what the summary knows of it.
   * @param {NonNullable<Timeline["coarse"]>} coarse
   * @param {(points: number[][]) => string | null} area
   */
  leftOut({ step, allocated, from, to }, area) {
    const [start, end] = [Math.max(this.x(from), MARGIN.left), Math.min(this.x(to), this.right)];
    const within = (/** @type {number} */ x) => Math.min(Math.max(x, start), end);
    const points = allocated.map((bytes, index) => [within(this.x(index * step)), this.y(bytes)]);
    points.push([end, this.y(0)]);
    const blank = [start, end].map((x) => [x, MARGIN.top]);
    return start < end
      ? [el("path.blank", { d: area(blank) || "" }), el("path.coarse", { d: area(points) || "" })]
      : [];
  }

  /** Lines for the OOMs, the peak, marks and steps. Where labels would overlap, the first wins. */
  flags() {
    const { samples, steps, marks } = this.timeline;
    /** @type {Element[]} */
    const elements = [];
    /** @type {number[][]} */
    const taken = [];
    /** @type {(kind: string, pixel: number, text: string) => void} */
    const flag = (kind, pixel, text) => {
      if (!this.isVisible(pixel)) {
        return;
      }
      const group = el(`g.flag.${kind}`, {}, this.verticalLine("line", pixel));
      const half = text.length * 3.4 + 4;
      const middle = Math.min(Math.max(pixel, MARGIN.left + half), this.right - half);
      if (taken.every(([from, to]) => middle + half < from || middle - half > to)) {
        taken.push([middle - half, middle + half]);
        group.append(el("text", { x: middle, y: MARGIN.top - 8 }, text));
      }
      elements.push(group);
    };
    for (const { what, time, sample, allocated } of keyInstantsOf(this.timeline).reverse()) {
      const pixel = this.pixelAt(time, sample);
      if (what === "oom") {
        flag("oom", pixel, "OOM");
      } else if (what === "peak") {
        flag("peak", pixel, `peak ${bytesText(allocated)}`);
        if (pixel >= MARGIN.left && pixel <= this.right) {
          elements.push(el("circle.peak", { cx: pixel, cy: this.y(allocated), r: 3.5 }));
        }
      }
    }
    for (const { name, turn } of marks) {
      const sample = sampleAt(samples, "turn", turn);
      flag("mark", this.pixelAt(samples[sample].time, sample), name.slice(0, 24));
    }
    let previous = -Infinity;
    for (const { number, time } of steps) {
      const pixel = this.pixelAt(time, sampleAt(samples, "time", time));
      if (pixel - previous > 24) {
        flag("step", pixel, `step ${number}`);
        previous = pixel;
      }
    }
    return elements;
  }

  /**
   * The highest sample near a pixel, so that a thin spike can be hit.
   * @param {number} pixel
   */
  sampleNear(pixel) {
    const { samples } = this.timeline;
    const [first, under, last] = [-3, 0, 3].map((offset) =>
      sampleAt(samples, this.field, this.x.invert(pixel + offset)),
    );
    let best = under;
    for (let index = first; index <= last; index += 1) {
      best = samples[index].allocated > samples[best].allocated ? index : best;
    }
    return best;
  }

  /** @param {Instant} instant */
  cursor(instant) {
    const pixel = this.pixelAt(instant.time, instant.sample);
    return this.isVisible(pixel) && this.verticalLine("line.cursor", pixel);
  }

  /** Takes the mouse: a drag zooms, a click chooses an instant, and hovering describes one. */
  brush() {
    const tip = withTip((event) => this.describe(this.sampleNear(d3.clientPoint(group, event)[0])));
    /** @type {Element} */
    const group = el("g", tip);
    const brush = d3
      .brushX()
      .extent([
        [MARGIN.left, MARGIN.top],
        [this.right, this.y(0)],
      ])
      .on("end", () => {
        const { selection } = d3.event;
        if (selection && selection[1] - selection[0] > 4) {
          this.zoomTo(this.x.invert(selection[0]), this.x.invert(selection[1]));
        } else {
          view.set({ at: this.sampleNear(d3.mouse(group)[0]) });
        }
      });
    return d3.select(group).call(brush).node();
  }

  /** @param {Instant} instant */
  sliderAttributes(instant) {
    return {
      id: "timeline",
      tabindex: 0,
      role: "slider",
      "aria-valuemin": 0,
      "aria-valuemax": this.timeline.samples.length - 1,
      "aria-valuenow": instant.sample,
      "aria-valuetext": `${instant.title}, ${bytesText(instant.allocated)}`,
      keydown: (/** @type {KeyboardEvent} */ event) => this.press(event, instant),
    };
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  zoomTo(from, to) {
    const isAll = from <= 0 && to >= this.end;
    const round = (/** @type {number} */ value) => Math.floor(value * 1e6) / 1e6;
    view.set(
      isAll
        ? { from: "", to: "" }
        : { from: round(Math.max(from, 0)), to: round(Math.min(to, this.end)) },
    );
  }

  /**
   * @param {KeyboardEvent} event
   * @param {Instant} instant
   */
  press(event, instant) {
    const { samples } = this.timeline;
    const stride = event.shiftKey ? Math.ceil(this.shown.length / 25) : 1;
    const move = (/** @type {number} */ by) =>
      view.set({ at: Math.min(Math.max(instant.sample + by, 0), samples.length - 1) }, true);
    const centre = samples[instant.sample][this.field];
    const zoom = (/** @type {number} */ factor) => {
      const half = ((this.domain[1] - this.domain[0]) * factor) / 2;
      this.zoomTo(centre - half, centre + half);
    };
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => move(-stride),
      ArrowRight: () => move(stride),
      Home: () => move(-Infinity),
      End: () => move(Infinity),
      "+": () => zoom(0.5),
      "=": () => zoom(0.5),
      "-": () => zoom(2),
      Escape: () => this.zoomTo(0, this.end),
    };
    if (event.key in actions && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      actions[event.key]();
    }
  }

  /** @param {number} index of a sample */
  describe(index) {
    const { time, allocated, reserved } = this.timeline.samples[index];
    const { order, names, sizes, dead } = this.layers;
    const parts = order
      .filter((series) => sizes[index][series] > 0)
      .map((series) => {
        const text = `${bytesText(sizes[index][series])}  ${names[series]}`;
        return el("span", {}, swatch(seriesColour(series)), text);
      });
    const levels = `${bytesText(allocated)} allocated, ${bytesText(reserved)} reserved`;
    const deadBytes = sum(dead[index]);
    return [
      el("b", {}, timeText(this.timeline, time, 0.001)),
      levels,
      ...parts.reverse(),
      deadBytes > 0 &&
        el("span", {}, el("span.swatch.dead"), sizeEl("span", deadBytes), " of that is dead"),
    ];
  }

  legend() {
    const { order, names, meanings, sizes } = this.layers;
    const series = order
      .filter((index) => sizes.some((size) => size[index] > 0))
      .map((index) =>
        el("span", { title: meanings[index] }, swatch(seriesColour(index)), names[index]),
      );
    const line = (/** @type {string} */ name) => el("span", {}, el(`span.stroke.${name}`), name);
    const hasFootprint = this.timeline.samples.some((sample) => sample.footprintHigh !== null);
    return el(
      "div.legend",
      {},
      series,
      hasDead(this.timeline) && el("span", {}, el("span.swatch.dead"), "dead: never used again"),
      line("reserved"),
      hasFootprint && line("footprint"),
      this.timeline.coarse &&
        el("span", {}, swatch("var(--free)"), "allocated, where events were not kept"),
    );
  }
}

/**
 * The outline of the area between two lines of steps.
 * @param {number[][]} low
 * @param {number[][]} high at the same places along the axis
 * @returns {string}
 */
function bandPath(low, high) {
  const corners = low.map(([x, y], index) => [x, y, high[index][1]]);
  const part = (/** @type {number} */ at) => (/** @type {number[]} */ corner) => corner[at];
  return d3.area().curve(d3.curveStepAfter).y0(part(1)).y1(part(2))(corners);
}

/** @param {Sample} sample */
function topOf(sample) {
  return Math.max(sample.allocated, sample.reservedHigh, sample.footprintHigh || 0);
}

/**
 * @param {Timeline} timeline
 * @param {ChartOptions} options
 */
function timelineOf(timeline, options) {
  return timeline.samples.length > 0
    ? new TimelineChart(timeline, options).draw()
    : el("p.faint", {}, "This trace has no events for the device.");
}
