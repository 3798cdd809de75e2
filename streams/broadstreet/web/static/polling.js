// Periodic refreshes, and the banner that is shown while any of them fails or hangs.

import { ApiError, sleep } from "./api.js";
import { getElement, setText } from "./dom.js";

const POLL_INTERVAL_MS = 2000;
const SLOW_RESPONSE_MS = 5000; // with POLL_INTERVAL_MS, a frozen worker shows within 7 s

const failures = new Map(); // by refresh function: {reason, staleSince}
let streamState = ["Connecting", ""];

/** Sets the state that the header shows while the data is fresh. */
export function setStreamState(text, severity) {
  streamState = [text, severity];
  renderState();
}

/** Calls `refresh` repeatedly while the tab is visible. Its data is stale while it fails. */
export async function poll(refresh) {
  let refreshedAt = new Date();
  for (;;) {
    if (!document.hidden && (await tryRefresh(refresh, refreshedAt))) refreshedAt = new Date();
    await sleep(POLL_INTERVAL_MS);
  }
}

/** Calls `load` until it succeeds, and returns its result. */
export async function retryUntilLoaded(load) {
  let result;
  const refresh = async () => (result = await load());
  const startedAt = new Date();
  while (!(await tryRefresh(refresh, startedAt))) await sleep(POLL_INTERVAL_MS / 2);
  return result;
}

/** Logs `error` unless it is an ApiError, whose cause the banner shows. */
export function logUnexpectedError(error) {
  if (!(error instanceof ApiError)) reportError(error);
}

async function tryRefresh(refresh, staleSince) {
  const recordFailure = (reason) => {
    failures.set(refresh, { reason, staleSince });
    renderState();
  };
  const timer = setTimeout(recordFailure, SLOW_RESPONSE_MS, "The worker is not answering");
  try {
    await refresh();
    failures.delete(refresh);
    renderState();
    return true;
  } catch (error) {
    logUnexpectedError(error);
    recordFailure(error.message);
    return false;
  } finally {
    clearTimeout(timer);
  }
}

function renderState() {
  const [oldest] = [...failures.values()].sort((a, b) => a.staleSince - b.staleSince);
  const [text, severity] = oldest ? ["Stale", "bad"] : streamState;
  setText("state", text);
  getElement("state").className = `state ${severity}`;
  getElement("stale").hidden = !oldest;
  const since = oldest?.staleSince.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });
  setText("stale", oldest ? `Data is stale since ${since}. ${oldest.reason}.` : "");
}
