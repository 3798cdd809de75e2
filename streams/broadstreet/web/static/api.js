// Requests to the worker's JSON API.

const REQUEST_TIMEOUT_MS = 30_000;

export class ApiError extends Error {}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Returns the response to a GET of `path`. Throws an ApiError if there is none. */
export function fetchResponse(path) {
  const url = new URL(path, document.baseURI);
  url.username = url.password = ""; // fetch rejects credentials in a URL; the browser caches them
  return fetch(url, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) }).catch(() => {
    throw new ApiError("The worker is not answering");
  });
}

/** Returns the JSON of `/api/<name>`. Throws an ApiError whose message can be displayed. */
export async function fetchJson(name, parameters = {}) {
  const response = await fetchResponse(`api/${name}?${new URLSearchParams(parameters)}`);
  const body = await response.json().catch(() => {
    throw new ApiError(`The worker's response is not JSON (HTTP ${response.status})`);
  });
  if (!response.ok) throw Object.assign(new ApiError(body.error), { status: response.status });
  return body;
}
