// Formats numbers, days and times. Stream times are in the deployment's zone, not the browser's.

let timeZone = "UTC";

export const setTimeZone = (zone) => (timeZone = zone);

export const formatNumber = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });

export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatPercent = (share) =>
  share.toLocaleString("en", { style: "percent", maximumSignificantDigits: 2 });

const DATE = { day: "numeric", month: "short" };
const TIME = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const formatDate = (time, options) => new Date(time).toLocaleString("en-GB", { timeZone, ...options });

export const formatShortDay = (day) => formatDate(day, { ...DATE, timeZone: "UTC" });

export const formatLongDay = (day) =>
  formatDate(day, { ...DATE, weekday: "long", month: "long", year: "numeric", timeZone: "UTC" });

export const formatShortTime = (time) => formatDate(time, { ...DATE, ...TIME });

export function formatLongTime(time) {
  const zoneName = timeZone.split("/").pop().replaceAll("_", " ");
  return `${formatDate(time, { ...DATE, year: "numeric", ...TIME })} ${zoneName}`;
}

export const getLocalHour = (time) => parseInt(formatDate(time, TIME), 10);

/** Returns the smallest of 1, 2, 5, 10, 20… (or 0.1, 0.2…) that is at least `value`. */
export function roundUpToStep(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return Number((power * [1, 2, 5, 10].find((step) => power * step >= value)).toPrecision(1));
}

export function formatDuration(seconds) {
  if (seconds < 60) return "under a minute";
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  const hours = seconds / 3600;
  return hours < 48 ? `${Math.round(hours)} h` : `${Math.round(hours / 24)} days`;
}
