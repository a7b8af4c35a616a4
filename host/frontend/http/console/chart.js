// How long a tool's calls take. All charts share one scale, so that they can be compared.

import { h } from "./dom.js";
import { duration } from "./format.js";

const FIRST_DECADE = -2;
const DECADES = ["10 µs", "100 µs", "1 ms", "10 ms", "100 ms", "1 s", "10 s", "100 s"];
const HEIGHT = 100;

function bars(stats, perDecade) {
  const bins = Array((DECADES.length - 1) * perDecade).fill(0);
  for (const [boundMs, calls] of stats.histogram) {
    const bin = Math.ceil((Math.log10(boundMs) - FIRST_DECADE) * perDecade - 1e-9) - 1;
    bins[Math.min(Math.max(bin, 0), bins.length - 1)] += calls;
  }
  const most = Math.max(...bins);
  const label = most > 0 ? `Median ${duration(stats.p50Ms)}, 99th percentile ${duration(stats.p99Ms)}` : "No calls";
  return h(
    "svg.bars",
    { viewBox: `0 0 ${bins.length} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
    bins.map((calls, index) => {
      // By the square root, so that a few slow calls show beside many quick ones.
      const height = calls > 0 ? Math.max(HEIGHT * Math.sqrt(calls / most), 12) : 12 / perDecade;
      return h(calls > 0 ? "rect.full" : "rect", { x: index + 0.12, width: 0.76, y: HEIGHT - height, height });
    }),
  );
}

export const smallChart = (stats) => bars(stats, 2);

export const largeChart = (stats) =>
  h(
    "figure.chart",
    bars(stats, 5),
    h(
      "figcaption",
      { "aria-hidden": "true" },
      DECADES.map((label) => h("span", h("span", label))),
    ),
  );
