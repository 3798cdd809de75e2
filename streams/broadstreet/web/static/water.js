// Seas and lakes on the map, from the worker's offline shorelines.

import { fetchJson } from "./api.js";
import { getColour } from "./dom.js";
import { logUnexpectedError } from "./polling.js";

const PADDING = 0.25; // of the view, on each side, so that a short drag uncovers no edge

/** Draws the water in view whenever `map` has moved. */
export function addWater(map) {
  const renderer = L.svg({ pane: map.createPane("water"), padding: PADDING });
  const style = { renderer, stroke: false, fillColor: getColour("water"), fillOpacity: 1, interactive: false };
  const water = L.polygon([], style).addTo(map);

  async function drawWater() {
    const bounds = map.getBounds();
    const [west, south, east, north] = bounds.pad(PADDING).toBBoxString().split(",");
    const rings = await fetchJson("water", { west, south, east, north });
    if (bounds.equals(map.getBounds())) water.setLatLngs(L.GeoJSON.coordsToLatLngs(rings, 1));
  }

  map.on("moveend", () => drawWater().catch(logUnexpectedError));
}
