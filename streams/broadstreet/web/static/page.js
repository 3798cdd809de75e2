// The entry point: creates the parts of the page, and starts their refreshes.

import { fetchJson } from "./api.js";
import { AreaView } from "./area-view.js";
import { getElement } from "./dom.js";
import { setTimeZone } from "./format.js";
import { refreshHealth } from "./health.js";
import { createAlertList } from "./lists.js";
import { lookUpUser, refreshLookup } from "./lookup.js";
import { poll, retryUntilLoaded } from "./polling.js";

const config = await retryUntilLoaded(() => fetchJson("config"));
setTimeZone(config.timezone);
for (const card of document.querySelectorAll(".per-user")) {
  if (config.aggregate_only) card.remove();
  else card.hidden = false;
}

const areaView = new AreaView(config, await retryUntilLoaded(() => fetchJson("outlines")));
poll(() => areaView.refresh());
poll(() => refreshHealth(config.aggregate_only));

if (!config.aggregate_only) {
  const alertList = createAlertList(async (alert) => {
    getElement("user").value = "";
    await lookUpUser({ stored: alert.user });
    getElement("risk").scrollIntoView({ block: "nearest" });
  });
  getElement("lookup").addEventListener("submit", (event) => {
    event.preventDefault();
    lookUpUser({ user: getElement("user").value.trim() });
  });
  poll(refreshLookup);
  poll(async () => alertList.update(await fetchJson("alerts"), "No alerts yet."));
}
