// Builds elements. Strings become text nodes, and nothing here or elsewhere parses HTML.

/** @typedef {Node | string | null | false | undefined} Child */

const SVG_TAGS = ["svg", "g", "path", "line", "circle", "text"];

/**
 * @param {string} kind a tag, and any classes after dots
 * @param {Record<string, string | number | boolean | ((event: any) => void)>} attributes
 * @param {(Child | Child[])[]} children
 * @returns {Element}
 */
function el(kind, attributes = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name, value);
    } else {
      element.setAttribute(name, String(value));
    }
  }
  for (const child of children.flat()) {
    if (child) {
      element.append(child);
    }
  }
  return element;
}

/**
 * An element that shows a rounded size. Its tooltip and `data-bytes` have the exact one.
 * @param {string} kind
 * @param {?number} bytes
 * @param {(bytes: number) => string} [text]
 */
function sizeEl(kind, bytes, text = bytesText) {
  return bytes === null
    ? el(kind, {}, "unknown")
    : el(kind, { "data-bytes": bytes, title: `${bytes.toLocaleString("en")} bytes` }, text(bytes));
}

/** @param {string} colour */
function swatch(colour) {
  return el("span.swatch", { style: `background: ${colour}` });
}

/**
 * Buttons of which one is pressed.
 * @param {string} label
 * @param {Record<string, string>} options the text for each value
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
function choice(label, options, chosen, choose) {
  const buttons = Object.entries(options).map(([value, text]) => {
    const state = { "aria-pressed": value === chosen, id: `${label}:${value}` };
    return el("button", { ...state, click: () => choose(value) }, text);
  });
  return el("div.choice", { role: "group", "aria-label": label }, buttons);
}

/**
 * @param {string} title
 * @param {Child[]} controls
 * @param {(Child | Child[])[]} children
 */
function section(title, controls, ...children) {
  return el("section", {}, el("div.bar", {}, el("h2", {}, title), controls), ...children);
}

/**
 * @param {?MouseEvent} event null hides it
 * @param {Child[]} [rows]
 */
function showTip(event, rows = []) {
  const tip = /** @type {HTMLElement} */ (document.getElementById("tip"));
  tip.hidden = event === null;
  if (event !== null) {
    tip.replaceChildren(...rows.filter(Boolean).map((row) => el("div", {}, row)));
    const left = Math.min(event.clientX + 14, window.innerWidth - tip.offsetWidth - 8);
    const fitsBelow = event.clientY + 18 + tip.offsetHeight < window.innerHeight;
    const top = fitsBelow ? event.clientY + 18 : event.clientY - tip.offsetHeight - 8;
    tip.style.transform = `translate(${Math.max(left, 0)}px, ${top}px)`;
  }
}

/** @param {(event: MouseEvent) => Child[]} rows */
function withTip(rows) {
  return {
    mousemove: (/** @type {MouseEvent} */ event) => showTip(event, rows(event)),
    mouseleave: () => showTip(null),
  };
}
