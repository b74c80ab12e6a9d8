// Allocated bytes, stacked, under the reserved and footprint lines.

/**
 * Without `instant` it is only a picture. `top` is the least that its axis goes up to.
 * @typedef {{course: Course, categories: Category[], width: number, height: number,
 *   instant?: Instant, top?: number}} TimelineOptions
 */

const MARGIN = { left: 64, right: 12, top: 22, bottom: 26 };

// A job spends most of its time starting, so by default each event gets the same width.
function timelineChoices() {
  return [
    viewChoice("by", "Stack by", [
      ["category", "By category"],
      ["site", "By site"],
    ]),
    viewChoice(
      "axis",
      "Axis",
      [
        ["turn", "Events"],
        ["time", "Time"],
      ],
      { from: "", to: "" },
    ),
  ];
}

class Timeline {
  /** @param {TimelineOptions} options */
  constructor(options) {
    this.options = options;
    this.course = options.course;
    const { samples, duration, coarse } = this.course;
    /** @type {"turn" | "time"} */
    this.field = view.get("axis") === "time" || coarse ? "time" : "turn";
    this.layers = layersOf(this.course, options.categories, view.get("by") === "site");
    const lastTurn = samples[samples.length - 1].turn;
    this.end = this.field === "time" ? duration : lastTurn + Math.max(lastTurn / 200, 1);
    const from = options.instant ? Number(view.get("from")) : 0;
    const to = options.instant ? Number(view.get("to")) : 0;
    this.domain = from >= 0 && to > from && to <= this.end ? [from, to] : [0, this.end];
    this.x = d3.scaleLinear(this.domain, [MARGIN.left, options.width - MARGIN.right]);
    const [first, last] = this.domain.map((value) => sampleAt(samples, this.field, value));
    /** @type {number[]} */
    this.shown = d3.range(first, last + 1);
    const highest = d3.max(this.shown, (/** @type {number} */ index) => topOf(samples[index]));
    const top = Math.max(highest, options.top || 1, ...(coarse ? coarse.allocated : []));
    this.y = d3.scaleLinear([0, top * 1.04], [options.height - MARGIN.bottom, MARGIN.top]);
    this.svg = d3
      .create("svg")
      .attr("class", "timeline")
      .attr("width", options.width)
      .attr("height", options.height)
      .attr("role", "img")
      .attr("aria-label", "Memory over the course of the run");
  }

  /** @param {number} index of a sample */
  pixelOf(index) {
    return Math.max(this.x(this.course.samples[index][this.field]), MARGIN.left);
  }

  /**
   * @param {number} time
   * @param {number} sample
   */
  placeOf(time, sample) {
    return this.x(this.field === "time" ? time : this.course.samples[sample].turn);
  }

  draw() {
    this.drawAxes();
    this.drawLevels();
    this.drawLandmarks();
    if (this.options.instant) {
      this.listen(this.options.instant);
    }
    return el("div", {}, this.svg.node(), this.legend());
  }

  drawAxes() {
    const { width, height } = this.options;
    const { samples } = this.course;
    const top = this.y.domain()[1];
    const power = Math.floor(Math.log(Math.max(top, 1)) / Math.log(1024));
    const unit = 1024 ** power;
    const sizes = d3
      .ticks(0, top / unit, height / 70)
      .map((/** @type {number} */ one) => one * unit);
    const sizeText = (/** @type {number} */ bytes) =>
      `${Number((bytes / unit).toPrecision(4))} ${bytesText(unit).split(" ")[1]}`;
    const left = d3
      .axisLeft(this.y)
      .tickValues(sizes)
      .tickFormat(sizeText)
      .tickSize(MARGIN.left + MARGIN.right - width);
    this.svg
      .append("g")
      .attr("class", "axis")
      .attr("transform", `translate(${MARGIN.left},0)`)
      .call(left);

    const timeOf = (/** @type {number} */ value) =>
      this.field === "time" ? value : samples[sampleAt(samples, "turn", value)].time;
    const ticks = this.x
      .ticks(width / 130)
      .filter((/** @type {number} */ value) => this.x(value) < width - 40);
    const gaps = d3.pairs(
      ticks.map(timeOf),
      (/** @type {number} */ one, /** @type {number} */ next) => next - one,
    );
    const precision = d3.median(gaps.filter(Boolean)) || 0.01;
    const bottom = d3
      .axisBottom(this.x)
      .tickValues(ticks)
      .tickFormat((/** @type {number} */ value) => timeText(timeOf(value), precision));
    this.svg
      .append("g")
      .attr("class", "axis")
      .attr("transform", `translate(0,${this.y(0)})`)
      .call(bottom);
  }

  drawLevels() {
    const { samples, coarse } = this.course;
    const last = this.shown[this.shown.length - 1];
    // The last sample is drawn twice, so that it lasts to the edge.
    const points = this.shown.map((index) => [this.pixelOf(index), index]);
    const edge = this.x.range()[1];
    const isCut = coarse && last === samples.length - 1;
    points.push([isCut ? this.pixelOf(last) : edge, last]);
    const area = d3
      .area()
      .curve(d3.curveStepAfter)
      .x((/** @type {number[]} */ point) => point[0]);
    const path = (/** @type {string} */ kind, /** @type {(index: number) => number} */ level) => {
      const shape = area
        .y0(this.y(0))
        .y1((/** @type {number[]} */ point) => this.y(level(point[1])));
      const outline = kind === "layer" ? shape : shape.lineY1();
      return this.svg.append("path").attr("class", kind).attr("d", outline(points));
    };
    // From the top down, each over the one before: there are then no seams between them.
    for (const series of [...this.layers.order].reverse()) {
      path("layer", (index) => this.layers.tops[index][series]).style("fill", seriesColour(series));
    }
    path("reserved", (index) => samples[index].reservedHigh);
    if (samples[last].footprintHigh !== null) {
      path("footprint", (index) => samples[index].footprintHigh || 0);
    }
    if (coarse && isCut) {
      const rest = coarse.allocated.map((bytes, step) => [this.x(step * coarse.step), bytes]);
      const start = Math.max(rest.findIndex(([pixel]) => pixel > this.pixelOf(last)) - 1, 0);
      const inside = rest
        .slice(start)
        .filter(([pixel]) => pixel <= edge)
        .map(([pixel, bytes]) => [Math.max(pixel, this.pixelOf(last)), bytes]);
      area.y1((/** @type {number[]} */ point) => this.y(point[1]));
      this.svg.append("path").attr("class", "coarse").attr("d", area(inside));
    }
  }

  drawLandmarks() {
    const { samples, steps, marks } = this.course;
    const [left, right] = this.x.range();
    /** @type {number[][]} */
    const taken = [];
    const flag = (
      /** @type {string} */ kind,
      /** @type {number} */ pixel,
      /** @type {string} */ text,
    ) => {
      if (pixel < left || pixel > right + 1) {
        return;
      }
      const group = this.svg.append("g").attr("class", `flag ${kind}`);
      group
        .append("line")
        .attr("x1", pixel)
        .attr("x2", pixel)
        .attr("y1", MARGIN.top - 4)
        .attr("y2", this.y(0));
      const half = text.length * 3.4 + 4;
      const middle = Math.min(Math.max(pixel, left + half), right - half);
      if (taken.every(([from, to]) => middle + half < from || middle - half > to)) {
        taken.push([middle - half, middle + half]);
        group
          .append("text")
          .attr("x", middle)
          .attr("y", MARGIN.top - 8)
          .text(text);
      }
    };
    for (const { landmark, time, sample, allocated } of landmarksOf(this.course).reverse()) {
      if (landmark && landmark.what === "oom") {
        flag("oom", this.placeOf(time, sample), "OOM");
      } else if (landmark && landmark.what === "peak") {
        const pixel = this.placeOf(time, sample);
        flag("peak", pixel, `peak ${bytesText(allocated)}`);
        if (pixel >= left && pixel <= right) {
          this.svg
            .append("circle")
            .attr("class", "peak")
            .attr("cx", pixel)
            .attr("cy", this.y(allocated))
            .attr("r", 3.5);
        }
      }
    }
    for (const { name, turn } of marks) {
      const sample = sampleAt(samples, "turn", turn);
      flag("mark", this.placeOf(samples[sample].time, sample), name.slice(0, 24));
    }
    let before = -Infinity;
    for (const { number, time } of steps) {
      const pixel = this.placeOf(time, sampleAt(samples, "time", time));
      if (pixel - before > 24) {
        flag("step", (before = pixel), `step ${number}`);
      }
    }
  }

  /**
   * The highest sample near a pixel, so that a thin spike can be hit.
   * @param {number} pixel
   */
  sampleNear(pixel) {
    const { samples } = this.course;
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
  listen(instant) {
    const [left, right] = this.x.range();
    const pixel = this.placeOf(instant.time, instant.sample);
    if (pixel >= left && pixel <= right + 1) {
      this.svg
        .append("line")
        .attr("class", "cursor")
        .attr("x1", pixel)
        .attr("x2", pixel)
        .attr("y1", MARGIN.top - 4)
        .attr("y2", this.y(0));
    }
    const brush = d3
      .brushX()
      .extent([
        [left, MARGIN.top],
        [right, this.y(0)],
      ])
      .on("end", () => {
        const { selection } = d3.event;
        if (selection && selection[1] - selection[0] > 4) {
          this.zoomTo(this.x.invert(selection[0]), this.x.invert(selection[1]));
        } else {
          view.set({ at: this.sampleNear(d3.mouse(this.svg.node())[0]) });
        }
      });
    this.svg
      .append("g")
      .call(brush)
      .on("mousemove.tip", () =>
        showTip(d3.event, this.describe(this.sampleNear(d3.mouse(this.svg.node())[0]))),
      )
      .on("mouseleave.tip", () => showTip(null));
    this.svg
      .attr("id", "timeline")
      .attr("tabindex", 0)
      .attr("role", "slider")
      .attr("aria-valuemin", 0)
      .attr("aria-valuemax", this.course.samples.length - 1)
      .attr("aria-valuenow", instant.sample)
      .attr("aria-valuetext", `${instant.title}, ${bytesText(instant.allocated)}`)
      .on("keydown", () => this.press(d3.event, instant));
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
    const { samples } = this.course;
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
    const { time, allocated, reserved } = this.course.samples[index];
    const { order, names, sizes } = this.layers;
    const parts = order
      .filter((series) => sizes[index][series] > 0)
      .map((series) =>
        el(
          "span",
          {},
          swatch(seriesColour(series)),
          `${bytesText(sizes[index][series])}  ${names[series]}`,
        ),
      );
    const levels = `${bytesText(allocated)} allocated, ${bytesText(reserved)} reserved`;
    return [el("b", {}, timeText(time, 0.001)), levels, ...parts.reverse()];
  }

  legend() {
    const { order, names, meanings, sizes } = this.layers;
    const series = order
      .filter((index) => sizes.some((size) => size[index] > 0))
      .map((index) =>
        el("span", { title: meanings[index] }, swatch(seriesColour(index)), names[index]),
      );
    const line = (/** @type {string} */ name) => el("span", {}, el(`span.stroke.${name}`), name);
    const hasFootprint = this.course.samples.some((sample) => sample.footprintHigh !== null);
    return el(
      "div.legend",
      {},
      series,
      line("reserved"),
      hasFootprint && line("footprint"),
      this.course.coarse &&
        el("span", {}, swatch("var(--free)"), "allocated, after events were no longer kept"),
    );
  }
}

/** @param {Sample} sample */
function topOf(sample) {
  return Math.max(sample.allocated, sample.reservedHigh, sample.footprintHigh || 0);
}

/** @param {TimelineOptions} options */
function timelineOf(options) {
  return options.course.samples.length > 0
    ? new Timeline(options).draw()
    : el("p.faint", {}, "This trace has no events for the device.");
}
