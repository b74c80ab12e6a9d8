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
 * @param {HTMLElement} page
 */
function draw(data, page) {
  document.documentElement.dataset.theme = view.get("theme");
  const { sides, pairs } = data;
  const width = page.clientWidth;
  let parts = /** @type {(Child | Child[])[]} */ ([
    el("h1", {}, "No GPU memory was recorded."),
    warningsOf(data.warnings),
  ]);
  if (sides && sides.length > 0) {
    parts = reportPage(data, sides, width);
  } else if (pairs && pairs.length > 0) {
    parts = diffPage(data, pairs, width);
  }
  const focused = document.activeElement;
  const caret = focused instanceof HTMLInputElement ? focused.selectionStart : null;
  showTip(null);
  page.replaceChildren(el("div", {}, ...parts));
  const successor = focused && focused.id !== "" && document.getElementById(focused.id);
  if (successor) {
    successor.focus({ preventScroll: true });
  }
  if (successor instanceof HTMLInputElement) {
    successor.setSelectionRange(caret, caret);
  }
}

async function start() {
  const page = /** @type {HTMLElement} */ (document.getElementById("page"));
  if (!("DecompressionStream" in window)) {
    page.textContent = "This report needs a browser from 2024 or later.";
    return;
  }
  const data = await unpack();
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
