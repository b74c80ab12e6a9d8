// Unpacks the data, and draws the whole page anew whenever the view changes.

/** @returns {Promise<PageData>} */
function unpack() {
  const text = atob(/** @type {HTMLElement} */ (document.getElementById("data")).textContent || "");
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const browser = /** @type {any} */ (window);
  const packed = /** @type {ReadableStream} */ (new Response(bytes).body);
  return new Response(packed.pipeThrough(new browser.DecompressionStream("gzip"))).json();
}

/**
 * @param {PageData} data
 * @param {number} width
 */
function contentOf(data, width) {
  if (data.sides && data.sides.length > 0) {
    return reportPage(data, data.sides, width);
  }
  if (data.pairs && data.pairs.length > 0) {
    return diffPage(data, data.pairs, width);
  }
  return [el("h1", {}, "No GPU memory was recorded."), warningsOf(data.warnings)];
}

/**
 * @param {PageData} data
 * @param {HTMLElement} page
 */
function draw(data, page) {
  document.documentElement.dataset.theme = view.get("theme");
  const content = contentOf(data, page.clientWidth);
  const focused = document.activeElement;
  const caret = focused instanceof HTMLInputElement ? focused.selectionStart : null;
  showTip(null);
  page.replaceChildren(el("div", {}, ...content));
  // The focused element is gone. The new one with the same id takes over its focus and caret.
  const replacement = focused && focused.id !== "" && document.getElementById(focused.id);
  if (replacement) {
    replacement.focus({ preventScroll: true });
  }
  if (replacement instanceof HTMLInputElement && caret !== null) {
    replacement.setSelectionRange(caret, caret);
  }
}

async function start() {
  const page = /** @type {HTMLElement} */ (document.getElementById("page"));
  if (!("DecompressionStream" in window)) {
    page.textContent = "This report needs a browser from 2024 or later.";
    return;
  }
  const data = await unpack();
  categories = data.categories;
  view.draw = () => draw(data, page);
  view.draw();
  window.addEventListener("popstate", view.draw);
  window.addEventListener("resize", view.draw);
  document.addEventListener("keydown", (event) => {
    const search = document.getElementById("search");
    if (event.key === "/" && search && event.target !== search) {
      event.preventDefault();
      search.focus();
    }
  });
}

start();
