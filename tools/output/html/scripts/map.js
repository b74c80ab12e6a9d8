// The pools' segments and the blocks in them, all to one scale. Gaps are cache.

/**
 * @param {Course} course
 * @param {Landmark} landmark
 * @param {SegmentMap} map
 * @param {number} pixels
 */
function mapOf(course, landmark, map, pixels) {
  // Small segments share a row. The scale gives the largest a whole one, or else a dozen rows.
  const total = sum(map.segments.map((segment) => segment.size));
  const row = Math.max(map.segments[0].size, Math.min(landmark.request || 0, total), total / 12);
  const scale = (pixels - 2) / row;

  const blockOf = (/** @type {number[]} */ [offset, size, index]) => {
    const group = course.groups[index];
    const colour = seriesColour(group ? group.category : 7);
    const words = group
      ? [lineText(course.lines[group.line]), group.dtype + group.shape]
      : ["several small blocks"];
    const isDim = !matchesSearch(words.join(" "));
    return el(isDim ? "span.dim" : "span", {
      style: `left: ${offset * scale}px; width: ${size * scale}px; background: ${colour}`,
      "data-bytes": size,
      mousemove: (event) => {
        event.stopPropagation();
        showTip(event, [el("b", {}, bytesText(size)), ...words]);
      },
    });
  };
  const segmentOf = (/** @type {Segment} */ { size, used, pool, stream, isPrivate, blocks }) => {
    const words = [
      `A segment of ${bytesText(size)}, ${bytesText(size - used)} of it free`,
      [pool, stream !== null && `stream ${stream}`, isPrivate && "private pool"]
        .filter(Boolean)
        .join(", "),
    ];
    const look = {
      style: `width: ${size * scale}px`,
      "data-bytes": size,
      role: "img",
      "aria-label": words.join(". "),
    };
    return el("div.segment", { ...look, ...withTip(() => words) }, blocks.map(blockOf));
  };

  const free = total - sum(map.segments.map((segment) => segment.used));
  const some =
    map.segments.length < map.count
      ? `The largest ${map.segments.length} of ${map.count}`
      : map.count;
  const request =
    landmark.request !== null &&
    el(
      "div.request",
      {},
      el("span", { style: `width: ${Math.min(landmark.request * scale, pixels - 2)}px` }),
      `The request: ${bytesText(landmark.request)}, `,
      landmark.request > row ? "longer than a row" : "to the same scale",
    );
  return [
    el(
      "p.faint",
      {},
      `${some} ${map.count === 1 ? "segment holds" : "segments hold"} ${bytesText(total)}, ` +
        `of which ${bytesText(free)} is cached. A segment can be given back only when it is empty.`,
    ),
    request,
    el("div.map", { id: "map" }, map.segments.map(segmentOf)),
  ];
}

/**
 * @param {Course} course
 * @param {Instant} instant
 * @param {number} pixels
 */
function mapSection(course, instant, pixels) {
  const { landmark, title } =
    instant.landmark && instant.landmark.map ? instant : landmarksOf(course)[0];
  return (
    landmark &&
    landmark.map &&
    landmark.map.count > 0 &&
    section(`Segments at ${title}`, [], mapOf(course, landmark, landmark.map, pixels))
  );
}
