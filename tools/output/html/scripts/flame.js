// A flame graph, hanging from its root. A frame is as wide as all that is below it.

/**
 * `net` is the sum of the bytes below a frame. `width` ignores their signs: a diff has both.
 * @typedef {{node: number, width: number, net: number, children: Flame[]}} Flame
 */

const ROW_HEIGHT = 22;
const OWNERS = ["user", "library", "native"];

/**
 * @param {CallTree} tree
 * @param {Weight[]} weights
 * @returns {Map<number, Flame>}
 */
function flamesOf(tree, weights) {
  const field = view.get("frames") === "all" ? "whole" : "folded";
  /** @type {Map<number, Flame>} */
  const flames = new Map([[0, { node: 0, width: 0, net: 0, children: [] }]]);
  for (const weight of weights) {
    /** @type {?Flame} */
    let newChild = null;
    for (let node = weight[field]; ; node = tree.nodes[3 * node]) {
      const known = flames.get(node);
      const flame = known || { node, width: 0, net: 0, children: /** @type {Flame[]} */ ([]) };
      flames.set(node, flame);
      flame.width += Math.abs(weight.bytes);
      flame.net += weight.bytes;
      if (newChild) {
        flame.children.push(newChild);
      }
      newChild = known ? null : flame;
      if (node === 0) {
        break;
      }
    }
  }
  return flames;
}

/**
 * @param {CallTree} tree
 * @param {Weight[]} byCall
 * @param {PathWeights | null | undefined} paths which only the peak, an OOM and the end have
 * @param {number} pixels
 * @param {boolean} isSigned
 */
function flameSection(tree, byCall, paths, pixels, isSigned) {
  const wanted = view.get("flame");
  const by = paths && (wanted === "module" || wanted === "retainer") ? wanted : "call path";
  const flames = flamesOf(tree, paths && by !== "call path" ? paths[by] : byCall);
  const root = /** @type {Flame} */ (flames.get(0));
  const focus = flames.get(Number(view.get("focus"))) || root;
  const nameOf = (/** @type {Flame} */ { node }) =>
    node === 0 ? "all" : tree.names[tree.nodes[3 * node + 1]];
  const isFound = (/** @type {Flame} */ flame) =>
    view.get("q") !== "" && flame !== root && matchesSearch(nameOf(flame));
  const sizeText = isSigned ? signedText : bytesText;

  /** @type {Element[]} */
  const boxes = [];
  let deepest = 0;
  /** @type {(flame: Flame, depth: number, left: number, share: number) => void} */
  const addBox = (flame, depth, left, share) => {
    const netShare = flame.net / (flame.width || 1);
    const sign = Math.abs(netShare) < 0.2 ? "mixed" : netShare > 0 ? "gain" : "loss";
    const owner = flame === root ? "native" : OWNERS[tree.nodes[3 * flame.node + 2]];
    const label = `${nameOf(flame)}  ${sizeText(flame.net)}`;
    boxes.push(
      el(
        `button.${isSigned ? sign : owner}${isFound(flame) ? ".found" : ""}`,
        {
          id: `frame:${flame.node}`,
          style: `top: ${depth * ROW_HEIGHT}px; left: ${100 * left}%; width: ${100 * share}%`,
          "data-bytes": flame.net,
          "data-depth": depth,
          "aria-label": label,
          tabindex: flame === focus ? 0 : -1,
          click: () => view.set({ focus: flame.node || "" }),
          ...withTip(() => [
            el("b", {}, nameOf(flame)),
            `${sizeText(flame.net)}, ${percentText(flame.width, root.width)}`,
          ]),
        },
        share * pixels > 28 && label,
      ),
    );
    deepest = Math.max(deepest, depth);
  };
  /** @type {(flame: Flame, depth: number, left: number) => void} */
  const addAll = (flame, depth, left) => {
    const shareOf = (/** @type {Flame} */ one) => one.width / (focus.width || 1);
    addBox(flame, depth, left, flame === focus ? 1 : shareOf(flame));
    for (const child of flame.children.sort((one, other) => other.width - one.width)) {
      if (shareOf(child) * pixels >= 1.5) {
        addAll(child, depth + 1, left);
      }
      left += shareOf(child);
    }
  };
  /** @type {Flame[]} */
  const above = [];
  for (let node = focus.node; node !== 0; ) {
    node = tree.nodes[3 * node];
    above.unshift(/** @type {Flame} */ (flames.get(node)));
  }
  above.forEach((flame, depth) => addBox(flame, depth, 0, 1));
  addAll(focus, above.length, 0);

  /** @type {(flame: Flame) => number} */
  const found = (flame) => (isFound(flame) ? flame.net : sum(flame.children.map(found)));
  const foundSize = view.get("q") !== "" && sizeEl("span", found(root), sizeText);
  const matched =
    foundSize && el("span.faint", { id: "matched" }, foundSize, " under matching frames");
  const frames = { own: "Your code", all: "All frames" };
  const folding = by === "call path" && viewChoice("frames", "Frames", frames, { focus: "" });
  const groupings = { call: "Call path", module: "Module", retainer: "Retainer" };
  const grouping = paths && viewChoice("flame", "Group", groupings, { focus: "" });
  const style = `height: ${(deepest + 1) * ROW_HEIGHT}px`;
  return section(
    isSigned ? `Changes by ${by}` : `By ${by}`,
    [matched, searchBox(), folding, grouping],
    el("div.flame", { id: "flame", style, keydown: moveInFlame }, boxes),
  );
}

/** @param {KeyboardEvent} event */
function moveInFlame(event) {
  const box = /** @type {HTMLElement} */ (event.target);
  const all = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("#flame button")]);
  /** @type {Record<string, number[]>} The change of depth, and the direction to search in. */
  const ways = { ArrowUp: [-1, -1], ArrowDown: [1, 1], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
  if (event.key in ways) {
    event.preventDefault();
    // The boxes are in depth-first order, so a frame's first child comes right after it.
    const [deeper, onwards] = ways[event.key];
    const at = all.indexOf(box);
    const rest =
      onwards < 0 ? all.slice(0, at).reverse() : all.slice(at + 1, deeper ? at + 2 : undefined);
    const next = rest.find(
      (one) => Number(one.dataset.depth) === Number(box.dataset.depth) + deeper,
    );
    (next || box).focus();
  }
}
