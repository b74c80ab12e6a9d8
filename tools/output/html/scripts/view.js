// What the page shows is kept in the URL's hash, so that links and the Back button work.

const view = {
  /** @param {string} name */
  get(name, fallback = "") {
    const value = new URLSearchParams(location.hash.slice(1)).get(name);
    return value === null ? fallback : value;
  },

  /**
   * A whole number from 0 to below `count`, whatever the address says.
   * @param {string} name
   * @param {number} count
   */
  index(name, count, fallback = 0) {
    const value = Number(view.get(name, "none"));
    return Number.isInteger(value) && value >= 0 && value < count ? value : fallback;
  },

  /**
   * @param {Record<string, string | number>} changes "" removes a parameter
   * @param {boolean} [replace] whether to add no step for the Back button
   */
  set(changes, replace = false) {
    const values = new URLSearchParams(location.hash.slice(1));
    for (const [name, value] of Object.entries(changes)) {
      if (value === "") {
        values.delete(name);
      } else {
        values.set(name, String(value));
      }
    }
    history[replace ? "replaceState" : "pushState"](null, "", `#${values}`);
    view.draw();
  },

  /** @type {() => void} */
  draw: () => {},
};

/**
 * A choice that is kept in the address. The first option is the default.
 * @param {string} name
 * @param {string} label
 * @param {Record<string, string>} options
 * @param {Record<string, string>} [cleared] parameters that a change makes meaningless
 */
function viewChoice(name, label, options, cleared = {}) {
  const [first] = Object.keys(options);
  return choice(label, options, view.get(name, first), (value) =>
    view.set({ ...cleared, [name]: value === first ? "" : value }),
  );
}

function searchBox() {
  return el("input", {
    id: "search",
    type: "search",
    placeholder: "Search  /",
    "aria-label": "Search frames and sites",
    value: view.get("q"),
    input: (event) => event.isComposing || view.set({ q: event.target.value }, true),
  });
}

/** @param {string} text */
function matchesSearch(text) {
  return text.toLowerCase().includes(view.get("q").toLowerCase());
}
