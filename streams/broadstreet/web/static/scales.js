// Colour and size scales for one day's counts, and their legend.

import { createElement, getColour } from "./dom.js";
import { formatNumber, formatPercent, roundUpToStep } from "./format.js";

const CLASS_COUNT = 6;
const MAX_CIRCLE_RADIUS_PX = 13;

/** Returns colour classes from `palette` whose breaks rise by 1, 2, 5 from `minBreak` to `max`. */
function createClasses(palette, max, minBreak) {
  const allBreaks = [];
  for (let value = minBreak; value <= max || allBreaks.length < CLASS_COUNT - 1; ) {
    allBreaks.push(value);
    value = roundUpToStep(value * 1.5);
  }
  const breaks = allBreaks.slice(1 - CLASS_COUNT);
  const colours = Array.from({ length: CLASS_COUNT }, (_, index) => getColour(`${palette}-${index}`));
  return { breaks, colours, classify: (value) => colours[breaks.filter((at) => value >= at).length] };
}

/** Returns the scale of `measure`. It depends only on `dayCounts`, not on earlier views. */
export function createScale(measure, dayCounts, minPeople) {
  const findMax = (getValue) => dayCounts.reduce((max, count) => Math.max(max, getValue(count)), 0);
  const signalKeys = [createKey("span.swatch.alarm", "Alarm"), createKey("span.swatch.cluster", "Cluster")];
  if (measure === "activity") {
    const classes = createClasses("posts", findMax((count) => count.posts) / 2, 10);
    const maxSick = roundUpToStep(Math.max(20, findMax((count) => count.sick)));
    const getRadius = (sick) => MAX_CIRCLE_RADIUS_PX * Math.sqrt(sick / maxSick);
    const sizeKey = createSizeKey([...new Set([minPeople, maxSick / 2, maxSick])], getRadius);
    return {
      getFill: (count) => classes.classify(count.posts),
      getRadius,
      legend: [createRamp("Posts", classes, formatNumber), sizeKey, ...signalKeys],
    };
  }
  const classes = createClasses("sick", findMax((count) => count.sick / count.posts), 0.001);
  const suppressed = getColour("suppressed");
  return {
    getFill: (count) => (count.sick === null ? suppressed : classes.classify(count.sick / count.posts)),
    legend: [
      createRamp("Share sick", classes, formatPercent),
      createKey("span.swatch.suppressed", "Too few to show"),
      ...signalKeys,
    ],
  };
}

const createKey = (swatch, text) => createElement("span.key", [createElement(swatch), text]);

function createSizeKey(values, getRadius) {
  const samples = values.flatMap((value) => {
    const circle = createElement("span.swatch.sick");
    circle.style.width = circle.style.height = `${2 * getRadius(value)}px`;
    return [circle, createElement("small", formatNumber(value))];
  });
  return createElement("span.key.sizes", ["Sick posts", ...samples]);
}

function createRamp(title, { breaks, colours }, format) {
  const steps = colours.map((fill, index) => {
    const step = createElement("span", index > 0 && createElement("small", format(breaks[index - 1])));
    step.style.background = fill;
    return step;
  });
  return createElement("span.key", [title, createElement("span.ramp", steps)]);
}
