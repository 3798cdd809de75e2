// The rows of the cluster, area alarm and alert lists.

import { ButtonList } from "./button-list.js";
import { createElement } from "./dom.js";
import { formatNumber, formatPercent, formatShortDay, formatShortTime } from "./format.js";

export function createLevelBadge(level) {
  const badge = createElement("span.level", level);
  badge.dataset.level = level;
  return badge;
}

const createExcessNote = (observedText, expected) =>
  createElement("span.note", [createElement("b", observedText), `, ${formatNumber(expected)} expected`]);

export const createClusterList = (onSelect) =>
  new ButtonList("clusters", {
    className: "signal-row",
    getKey: (cluster) => cluster.cluster_id,
    renderItem: (cluster) => [
      createElement("bdi.name", cluster.name),
      createElement("span.when", `${formatShortDay(cluster.first_day)} to ${formatShortDay(cluster.day)}`),
      createExcessNote(`${formatNumber(cluster.observed)} sick`, cluster.expected),
      createElement("span.when", `within ${formatNumber(cluster.radius_m / 1000)} km`),
    ],
    onSelect,
  });

export const createAlarmList = (onSelect) =>
  new ButtonList("alarms", {
    className: "signal-row",
    getKey: (alarm) => `${alarm.day} ${alarm.area}`,
    renderItem: (alarm) => [
      createElement("bdi.name", [alarm.name, alarm.name !== alarm.area && createElement("small", alarm.area)]),
      createElement("span.when", formatShortDay(alarm.day)),
      createExcessNote(`${formatNumber(alarm.sick)} sick posts`, alarm.expected),
      createElement("span.when", alarm.methods.join(" ")),
    ],
    onSelect,
  });

export const createAlertList = (onSelect) =>
  new ButtonList("alerts", {
    className: "alert-row",
    getKey: (alert) => `${alert.id} ${alert.kind}`,
    renderItem: (alert) => [
      createLevelBadge(alert.kind === "cleared" && alert.level !== "sick" ? "cleared" : alert.level),
      createElement("bdi.name", alert.user, { title: alert.user }),
      createElement("span", alert.kind === "raised" && formatPercent(alert.probability)),
      createElement("span.when", formatShortTime(alert.as_of)),
    ],
    onSelect,
  });

/** Reduces daily cluster events, newest first, to the latest of each, with its `first_day`. */
export function summarizeClusters(events) {
  return [...Map.groupBy(events, (event) => event.cluster_id).values()].map((days) => ({
    ...days[0],
    first_day: days.map((event) => event.start_day).sort()[0],
  }));
}
