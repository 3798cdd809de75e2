// The pipeline card, and the stream clock in the header.

import { ApiError, fetchJson, fetchResponse } from "./api.js";
import { createElement, createFigureList, getElement, setText } from "./dom.js";
import { formatDuration, formatLongTime, formatNumber } from "./format.js";
import { setStreamState } from "./polling.js";

const MAX_CURRENT_LAG = 5000; // records

let previousSample = null; // {postCount, sampledAt}

/** Shows the status. Throws an ApiError if the pipeline is not processing posts. */
export async function refreshHealth(aggregateOnly) {
  const [status, readiness] = await Promise.all([fetchJson("status"), fetchResponse("readyz")]);
  renderStatus(status, aggregateOnly);
  if (status.kafka_error) throw new ApiError("Kafka is not answering");
  if (!status.workers) throw new ApiError("No worker is reading");
  if (!readiness.ok) throw new ApiError(`The worker is not ready: ${(await readiness.text()).trim()}`);
  if (status.lag > MAX_CURRENT_LAG) setStreamState("Catching up", "warning");
  else if (status.clock) setStreamState("Up to date", "good");
  else setStreamState("Waiting for posts", "warning");
}

function renderStatus(status, aggregateOnly) {
  const rejects = Object.entries(status.rejects).sort((a, b) => b[1] - a[1]);
  const reasons = rejects.map(([reason, count]) => `${formatNumber(count)} ${reason.replaceAll("_", " ")}`);
  const postCount = status.counts.posts ?? 0;
  const figures = [
    ["Workers", formatNumber(status.workers)],
    ["Records waiting", status.lag === null ? "unknown" : formatNumber(status.lag)],
    ["Posts", formatNumber(postCount)],
    ["Posts a second", formatPostRate(postCount)],
    ["Rejected", formatNumber(rejects.reduce((sum, [, count]) => sum + count, 0))],
  ];
  const rejectNote = reasons.length && `Rejected: ${reasons.join(", ")}.`;
  const notes = [status.kafka_error, status.learning.warning, rejectNote];
  if (!aggregateOnly) {
    const age = status.labels.age_s;
    figures.push(["Users at risk", formatNumber(status.at_risk)]);
    notes.push(age === null ? "No friend labels yet." : `Friends labelled ${formatDuration(age)} ago.`);
    notes.push(describeForecastScore(status.forecast));
  }
  getElement("health").replaceChildren(
    createFigureList(figures),
    ...notes.filter(Boolean).map((note) => createElement("p.note", note)),
  );
  setText("clock", status.clock ? formatLongTime(status.clock) : "not started");
}

function describeForecastScore(score) {
  if (!score?.log_loss) return null;
  const losses = `${score.log_loss.toFixed(4)}, against ${score.curves_log_loss.toFixed(4)} for the curves`;
  return `Forecast log loss: ${losses}, over ${formatNumber(score.person_days)} person-days.`;
}

function formatPostRate(postCount) {
  const [previous, now] = [previousSample, performance.now()];
  previousSample = { postCount, sampledAt: now };
  if (!previous) return "–";
  const rate = (1000 * Math.max(0, postCount - previous.postCount)) / (now - previous.sampledAt);
  return formatNumber(rate < 10 ? rate : Math.round(rate));
}
