// Place names on the map, from the worker's offline gazetteer.

import { fetchJson } from "./api.js";
import { createElement } from "./dom.js";
import { logUnexpectedError } from "./polling.js";

const LABEL_SPACING_PX = { x: 120, y: 48 };
const MARGIN_PX = [90, 36]; // clears the controls and the graticule's labels

/** Labels the most populous places in view that do not overlap, whenever `map` has moved. */
export function addPlaceLabels(map) {
  const layer = L.layerGroup().addTo(map);

  async function drawLabels() {
    const bounds = map.getBounds();
    const [west, south, east, north] = bounds.toBBoxString().split(",");
    const places = await fetchJson("places", { west, south, east, north });
    if (!bounds.equals(map.getBounds())) return;
    layer.clearLayers();
    const occupied = [];
    const interior = L.bounds(MARGIN_PX, map.getSize().subtract(MARGIN_PX));
    for (const { name, lat, lon } of places) {
      const point = map.latLngToContainerPoint([lat, lon]);
      const isNear = ({ x, y }) =>
        Math.abs(x - point.x) < LABEL_SPACING_PX.x && Math.abs(y - point.y) < LABEL_SPACING_PX.y;
      if (!interior.contains(point) || occupied.some(isNear)) continue;
      occupied.push(point);
      const icon = L.divIcon({ html: createElement("span", name), className: "place", iconSize: [0, 0] });
      L.marker([lat, lon], { icon, interactive: false, keyboard: false }).addTo(layer);
    }
  }

  map.on("moveend", () => drawLabels().catch(logUnexpectedError));
}
