// Calls, errors and latency over time, as three rows of bars on one time axis.

import { h, patch } from "./dom.js";
import { clock, count, duration, plural } from "./format.js";
import { logLink } from "./parts.js";

const HEIGHT = 100;
/** A step with any calls stays visible beside a far larger one. */
const MIN_HEIGHT = 4;

const meanMs = (step) => (step.calls > 0 ? step.totalMs / step.calls : 0);

const SERIES = [
  { name: "calls", title: "Calls", valueOf: (step) => step.calls, format: count },
  { name: "errors", title: "Errors", valueOf: (step) => step.errors, format: count },
  { name: "latency", title: "Mean latency", valueOf: meanMs, format: duration },
];

/** The chart of one tool, or of all. The pointer or the arrow keys pick a step, and a click or Enter opens its calls. */
export function timeline(tool) {
  const element = h("div.timeline");
  let activity = null;
  /** The start of the picked step. Without one, the latest step is picked. */
  let pickedTime = Infinity;

  const startOf = (index) => Date.parse(activity.since) + index * activity.stepMs;
  const withinSteps = (index) => Math.min(Math.max(index, 0), activity.steps.length - 1);
  const picked = () => withinSteps(Math.floor((pickedTime - startOf(0)) / activity.stepMs));
  const openCalls = () => element.querySelector("a").click();

  function pick(index) {
    pickedTime = startOf(withinSteps(index));
    draw();
  }

  function onpointermove({ clientX, currentTarget }) {
    const { left, width } = currentTarget.getBoundingClientRect();
    pick(Math.floor(((clientX - left) / width) * activity.steps.length));
  }

  function onclick(event) {
    onpointermove(event);
    openCalls();
  }

  function onkeydown(event) {
    const targets = { ArrowLeft: picked() - 1, ArrowRight: picked() + 1, Home: 0, End: Infinity };
    if (event.key === "Enter") openCalls();
    if (!Object.hasOwn(targets, event.key)) return;
    event.preventDefault();
    pick(targets[event.key]);
  }

  function draw() {
    const { steps } = activity;
    const index = picked();
    const [since, until] = [startOf(index), startOf(index + 1)];
    const readout = `${clock(since)} to ${clock(until)}: ${describe(steps[index])}`;
    const slider = {
      role: "slider",
      tabindex: 0,
      "aria-label": "Calls, errors and latency over time",
      "aria-valuemin": 0,
      "aria-valuemax": steps.length - 1,
      "aria-valuenow": index,
      "aria-valuetext": readout,
    };
    const range = { tool, since: new Date(since).toISOString(), until: new Date(until).toISOString() };
    const axis = [0, steps.length / 2, steps.length].map((at) => h("span", clock(startOf(at))));
    patch(
      element,
      h("div.series", { ...slider, onpointermove, onclick, onkeydown }, SERIES.map((series) => row(series, steps, index))),
      h("div.axis", { "aria-hidden": "true" }, axis),
      h("p", readout, " ", logLink("Show these calls", range)),
    );
  }

  return {
    element,
    show(newActivity) {
      activity = newActivity;
      draw();
    },
  };
}

function describe(step) {
  if (step.calls === 0) return "no calls.";
  const times = `mean ${duration(meanMs(step))}, slowest ${duration(step.maxMs)}`;
  return `${plural(step.calls, "call")}, ${plural(step.errors, "error")}, ${times}.`;
}

function row({ name, title, valueOf, format }, steps, pickedIndex) {
  const values = steps.map(valueOf);
  const most = Math.max(...values);
  const bar = (value, index) => {
    const height = value > 0 ? Math.max((HEIGHT * value) / most, MIN_HEIGHT) : 0;
    return h("rect", { x: index + 0.12, width: 0.76, y: HEIGHT - height, height });
  };
  return h(
    `div.${name}`,
    h("div.axis", h("strong", title), h("span", most > 0 ? `up to ${format(most)}` : "none")),
    h(
      "svg",
      { viewBox: `0 0 ${steps.length} ${HEIGHT}`, preserveAspectRatio: "none" },
      h("rect.picked", { x: pickedIndex, width: 1, y: 0, height: HEIGHT }),
      values.map(bar),
    ),
  );
}
