// One user's risk, with the counts and friend labels behind it.

import { fetchJson } from "./api.js";
import { createElement, createFigureList, getElement } from "./dom.js";
import { formatCount, formatNumber, formatPercent, formatShortDay, formatShortTime } from "./format.js";
import { createLevelBadge } from "./lists.js";

const LABEL_SOURCES = { homes: "from homes", model: "by the model", lpma: "by LPMA" };
const MAX_ENCOUNTER_LINES = 4;

const formatSlack = (slack) => slack.replace("h", " h");

let currentQuery = null;

/** Shows a user. `query` is {user} for a typed id, or {stored} for the id in an alert. */
export function lookUpUser(query) {
  currentQuery = query;
  return refreshLookup().catch((error) => render(query, [createElement("p.note", error.message)]));
}

/** Refreshes the current user. If the request fails, the previous result stays. */
export async function refreshLookup() {
  const query = currentQuery;
  if (!query) return;
  const result = await fetchJson("risk", query);
  const hasEncounters = Object.values(result.risk?.encounters ?? {}).some(Boolean);
  const encounters = hasEncounters ? (await fetchJson("explain", query)).encounter_details : [];
  render(query, describeUser(query.user ?? query.stored, result, encounters));
}

function render(query, children) {
  const [container, content] = [getElement("risk"), createElement("div", children)];
  if (query === currentQuery && container.textContent !== content.textContent) {
    container.replaceChildren(content);
  }
}

function describeUser(user, { known, risk, friends, forecast }, encounters) {
  const heading = createElement("p.who", createElement("bdi.name", user));
  if (!known) return [heading, createElement("p.note", "Nothing is stored for this id.")];
  heading.append(createLevelBadge(risk?.level ?? "none"));
  if (risk) heading.append(createElement("span.when", `since ${formatShortTime(risk.as_of)}`));
  return [
    heading,
    forecast && describeForecast(forecast),
    ...(risk ? describeRisk(risk) : [createElement("p.note", "No sickness, encounter or sick friend.")]),
    ...describeEncounters(encounters),
    createElement("p.note", describeFriends(friends)),
  ];
}

const describeForecast = ({ day, forecast, baseline }) =>
  createElement("p.probability", [
    createElement("strong", formatPercent(forecast)),
    ` forecast for ${formatShortDay(day)} (mean ${formatPercent(baseline)})`,
  ]);

function describeRisk(risk) {
  const probability =
    risk.probability === null
      ? ["Reported sick"]
      : [createElement("strong", formatPercent(risk.probability)), " chance tomorrow, by the curves"];
  const encounters = Object.entries(risk.encounters).map(([slack, count]) => [
    `Met in ${formatSlack(slack)}`,
    formatNumber(count),
  ]);
  const counts = createFigureList([
    ...encounters,
    ["Sick friends", formatNumber(risk.sick_friends)],
    ["Unmet", formatNumber(risk.sick_friends_unmet)],
  ]);
  return [createElement("p.probability", probability), counts];
}

/** Returns a line for each of the latest hours with encounters, and one for the earlier ones. */
function describeEncounters(encounters) {
  const groups = [...Map.groupBy(encounters, ({ hour, slack }) => `${hour} ${slack}`).values()];
  const lines = groups.slice(-MAX_ENCOUNTER_LINES).map((group) => {
    const { hour, slack, expires } = group.at(-1);
    const count = `${formatCount(group.length, "encounter")} within ${formatSlack(slack)}`;
    return `${formatShortTime(hour)}: ${count}, until ${formatShortTime(expires)}`;
  });
  const earlierCount = groups.slice(0, -MAX_ENCOUNTER_LINES).flat().length;
  if (earlierCount) lines.unshift(formatCount(earlierCount, "earlier encounter"));
  return lines.length ? [createElement("div.note", lines.map((line) => createElement("p", line)))] : [];
}

function describeFriends({ friends, sources, ...labels }) {
  if (!friends) return "No friends known.";
  const formatCounts = (counts, getName) =>
    Object.entries(counts)
      .filter(([, count]) => count)
      .map(([kind, count]) => `${formatNumber(count)} ${getName(kind)}`)
      .join(", ");
  const sourceCounts = formatCounts(sources, (source) => LABEL_SOURCES[source] ?? source);
  const sourceNote = sourceCounts && ` Labels: ${sourceCounts}.`;
  return `${formatCount(friends, "friend")}: ${formatCounts(labels, String)}.${sourceNote}`;
}
