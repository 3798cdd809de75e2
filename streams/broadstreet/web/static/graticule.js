// Labelled lines of latitude and longitude, which make a map readable without tiles.

import { createElement, getColour } from "./dom.js";
import { roundUpToStep } from "./format.js";

const SPACING_PX = 120;

export function addGraticule(map) {
  const renderer = L.svg({ pane: map.createPane("graticule") });
  const style = { renderer, color: getColour("graticule"), weight: 1, interactive: false };
  const layer = L.layerGroup().addTo(map);

  function addLine(from, to, text, className) {
    const icon = L.divIcon({ html: createElement("span", text), className, iconSize: [0, 0] });
    L.polyline([from, to], style).addTo(layer);
    L.marker(from, { icon, interactive: false, keyboard: false }).addTo(layer);
  }

  function drawLines() {
    const [west, south, east, north] = map.getBounds().toBBoxString().split(",").map(Number);
    const size = map.getSize();
    layer.clearLayers();
    for (const [lat, text] of generateTicks(south, north, size.y, "N", "S")) {
      addLine([lat, east], [lat, west], text, "latitude");
    }
    for (const [lon, text] of generateTicks(west, east, size.x, "E", "W")) {
      addLine([north, lon], [south, lon], text, "longitude");
    }
  }

  map.on("moveend", drawLines);
  drawLines();
}

function* generateTicks(low, high, pixels, positive, negative) {
  if (!(high > low && pixels > 0)) return;
  const step = roundUpToStep(((high - low) * SPACING_PX) / pixels / 1.3);
  const decimals = Math.max(0, -Math.floor(Math.log10(step)));
  const margin = ((high - low) * 24) / pixels; // keeps labels out of the corners
  for (let index = Math.ceil((low + margin) / step); index * step < high - 2 * margin; index++) {
    const degrees = index * step;
    const side = index > 0 ? positive : index < 0 ? negative : "";
    yield [degrees, `${Math.abs(degrees).toFixed(decimals)}°${side}`];
  }
}
