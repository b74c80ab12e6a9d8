// Numbers as the text report writes them.

/** @param {?number} bytes */
function bytesText(bytes) {
  if (bytes === null) {
    return "unknown";
  }
  const sign = bytes < 0 ? "−" : "";
  let value = Math.abs(bytes);
  if (value < 1024) {
    return `${sign}${Math.round(value)} B`;
  }
  const units = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (value /= 1024; value >= 1023.5; value /= 1024) {
    unit += 1;
  }
  return `${sign}${value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0)} ${units[unit]}`;
}

/** @param {number} bytes */
function signedText(bytes) {
  return bytes === 0 ? "0" : (bytes > 0 ? "+" : "") + bytesText(bytes);
}

/**
 * @param {Timeline} timeline
 * @param {number} seconds for a snapshot with no times, millions of entries
 * @param {number} [precision] the difference that has to show
 */
function timeText(timeline, seconds, precision = 0.01) {
  if (!timeline.hasTimes) {
    return `entry ${Math.round(seconds * 1e6)}`;
  }
  const decimals = Math.min(Math.max(Math.ceil(-Math.log10(precision)), 0), 6);
  if (seconds < 60) {
    return `${seconds.toFixed(decimals)} s`;
  }
  const minutes = Math.floor(seconds / 60);
  const rest = precision < 60 ? ` ${(seconds % 60).toFixed(decimals)} s` : "";
  const hours = minutes >= 60 ? `${Math.floor(minutes / 60)} h ` : "";
  return `${hours}${minutes % 60} min${rest}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function percentText(part, whole) {
  const percent = (100 * part) / Math.max(whole, 1);
  return percent < 0.5 ? "<1%" : `${percent.toFixed(0)}%`;
}

/** @param {Line} line */
function lineText(line) {
  return [line.where, line.called || line.function].filter(Boolean).join("  ");
}

/** @param {number[]} numbers */
function sum(numbers) {
  return numbers.reduce((total, one) => total + one, 0);
}
