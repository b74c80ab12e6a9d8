// The pools' segments and the blocks in them, all to one scale. Gaps are cache.

/**
 * @param {Timeline} timeline
 * @param {SegmentMap} map
 * @param {?number} request the size of the allocation that failed
 * @param {number} pixels
 */
function mapOf(timeline, map, request, pixels) {
  const total = sum(map.segments.map((segment) => segment.size));
  // The bytes in a row: enough for the largest segment, the request, and a twelfth of the total.
  const row = Math.max(map.segments[0].size, Math.min(request || 0, total), total / 12);
  const scale = (pixels - 2) / row;

  const blockOf = (/** @type {number[]} */ [offset, size, index]) => {
    const group = timeline.groups[index];
    const colour = group ? seriesColour(group.category) : GREY;
    const words = group
      ? [lineText(timeline.lines[group.line]), group.dtype + group.shape]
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
  const requestBar =
    request !== null &&
    el(
      "div.request",
      {},
      el("span", { style: `width: ${Math.min(request * scale, pixels - 2)}px` }),
      `The request: ${bytesText(request)}, `,
      request > row ? "longer than a row" : "to the same scale",
    );
  return [
    el(
      "p.faint",
      {},
      `${some} ${map.count === 1 ? "segment holds" : "segments hold"} ${bytesText(total)}, ` +
        `of which ${bytesText(free)} is cached. A segment can be given back only when it is empty.`,
    ),
    requestBar,
    el("div.map", { id: "map" }, map.segments.map(segmentOf)),
  ];
}

/**
 * @param {Timeline} timeline
 * @param {Instant} instant
 * @param {number} pixels
 */
function mapSection(timeline, instant, pixels) {
  // Only the peak and the OOMs have a map. For any other instant, show that of the peak.
  const { map, request = null, title } = instant.map ? instant : keyInstantsOf(timeline)[0];
  const hasSegments = map && map.count > 0;
  return hasSegments && section(`Segments at ${title}`, [], mapOf(timeline, map, request, pixels));
}
