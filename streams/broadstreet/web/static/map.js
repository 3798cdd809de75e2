// The heat map, which draws one frame of counts with its alarms, clusters and selection.

import { createShape, findBusiestBounds } from "./bounds.js";
import { createElement, getColour, getElement } from "./dom.js";
import { formatCount, formatNumber, formatPercent } from "./format.js";
import { addGraticule } from "./graticule.js";
import { addPlaceLabels } from "./places.js";
import { createScale } from "./scales.js";
import { addWater } from "./water.js";

const MIN_CLUSTER_RADIUS_M = 500; // a cluster of one area has radius 0

export class HeatMap {
  #config;
  #map;
  #polygons;
  #countLayer = L.featureGroup();
  #markLayer = L.layerGroup();
  #fittedBounds = null;
  #movedByUser = false;

  /** `polygons` are the rows of /api/outlines. `onSelect(area)` is called on a click. */
  constructor(config, polygons, onSelect) {
    this.#config = config;
    this.#polygons = new Map(polygons.map(({ id, outline }) => [id, outline]));
    const map = (this.#map = L.map("map", {
      preferCanvas: true,
      zoomSnap: 0.1,
      minZoom: 1,
      maxZoom: 17,
      scrollWheelZoom: false,
      attributionControl: false,
    }).setView([20, 0], 2));
    // The wheel scrolls the page until the map has focus.
    map.on("focus", () => map.scrollWheelZoom.enable());
    map.on("blur", () => map.scrollWheelZoom.disable());
    for (const event of ["pointerdown", "keydown"]) {
      map.getContainer().addEventListener(event, () => (this.#movedByUser = true), true);
    }
    new ResizeObserver(() => this.#fitView()).observe(map.getContainer());
    L.control.scale({ imperial: false }).addTo(map);
    if (config.tiles) {
      addTiles(map, config.tiles);
    } else {
      addWater(map);
      addGraticule(map);
      addPlaceLabels(map);
    }
    this.#drawOutlines(polygons);
    this.#countLayer
      .bindTooltip((shape) => this.#createTooltip(shape.count), { sticky: true })
      .on("click", (event) => onSelect(event.propagatedFrom.count.area))
      .addTo(map);
    this.#markLayer.addTo(map);
  }

  /** Draws `counts` on the scale of `dayCounts`, with `clusters` and the `selection` marked. */
  draw({ counts, dayCounts, measure, clusters, selection }) {
    const scale = createScale(measure, dayCounts, this.#config.min_people);
    const fillOpacity = this.#config.tiles ? 0.65 : 0.85;
    const color = getColour(this.#polygons.size ? "outline" : "map");
    this.#countLayer.closeTooltip();
    this.#countLayer.clearLayers();
    this.#markLayer.clearLayers();
    for (const count of counts) {
      const fillColor = scale.getFill(count);
      this.#addCount(count, this.#createShape(count), { color, weight: 1, fillColor, fillOpacity });
    }
    const circleStyle = { color: "#fff", weight: 1, fillColor: getColour("sick"), fillOpacity: 1 };
    for (const count of counts.filter((count) => count.sick && scale.getRadius)) {
      const circle = L.circleMarker([count.lat, count.lon], { radius: scale.getRadius(count.sick) });
      this.#addCount(count, circle, circleStyle);
    }
    for (const count of counts) {
      const isSelected = count.area === selection.area;
      if (isSelected || count.alarm.length) this.#addMark(this.#createShape(count), "ink", isSelected);
    }
    for (const cluster of clusters) this.#drawCluster(cluster, cluster.cluster_id === selection.cluster);
    getElement("legend").replaceChildren(...scale.legend);
    if (counts.length && !this.#polygons.size) this.#extendView(findBusiestBounds(counts));
  }

  /** Pans the map until the point is in view. */
  panTo({ lat, lon }) {
    this.#map.panInside([lat, lon], { padding: [80, 80] });
  }

  #createShape(count) {
    return createShape(count.outline ?? this.#polygons.get(count.id));
  }

  #addCount(count, shape, style) {
    this.#countLayer.addLayer(Object.assign(shape.setStyle(style), { count }));
  }

  #addMark(shape, colourName, isSelected) {
    const color = getColour(isSelected ? "selection" : colourName);
    shape.setStyle({ color, weight: isSelected ? 4 : 2, fill: false, interactive: false });
    this.#markLayer.addLayer(shape);
  }

  #drawCluster({ name, lat, lon, radius_m }, isSelected) {
    const radius = Math.max(MIN_CLUSTER_RADIUS_M, radius_m + (this.#config.area_m ?? 0) / 2);
    this.#addMark(L.circle([lat, lon], { radius }), "alarm", isSelected);
    const top = L.latLng(lat, lon).toBounds(2 * radius).getNorth();
    const icon = L.divIcon({ html: createElement("span", name), className: "cluster-name", iconSize: [0, 0] });
    const options = { icon, interactive: false, keyboard: false, zIndexOffset: 1000 };
    this.#markLayer.addLayer(L.marker([top, lon], options));
  }

  #drawOutlines(polygons) {
    if (!polygons.length) return;
    const style = { color: getColour("outline"), weight: 1, fillColor: "#fff", fillOpacity: 0.5 };
    const shapes = polygons.map(({ area, outline }) =>
      createShape(outline)
        .setStyle(style)
        .bindTooltip(() => this.#createTooltip({ name: area }), { sticky: true }),
    );
    this.#extendView(L.featureGroup(shapes).addTo(this.#map).getBounds());
  }

  /** Widens the view to contain `bounds`, unless the user has moved the map. */
  #extendView(bounds) {
    if (this.#fittedBounds?.contains(bounds)) return;
    this.#fittedBounds = this.#fittedBounds?.extend(bounds) ?? bounds;
    this.#fitView();
  }

  #fitView() {
    this.#map.invalidateSize();
    if (!this.#fittedBounds || this.#movedByUser) return;
    this.#map.fitBounds(this.#fittedBounds, { padding: [24, 24], maxZoom: 14, animate: false });
  }

  #createTooltip({ name, posts, sick, alarm = [] }) {
    const sickText = sick ? `${formatNumber(sick)} sick (${formatPercent(sick / posts)})` : "Sick: too few to show";
    const lines = posts ? [formatCount(posts, "post"), sickText] : ["Too few people to show"];
    return createElement("div", [
      createElement("strong", name),
      ...lines.map((line) => createElement("div", line)),
      alarm.length > 0 && createElement("div.alarmed", `Alarm: ${alarm.join(", ")}`),
    ]);
  }
}

function addTiles(map, template) {
  const host = createElement("span", `Tiles: ${new URL(template.replace("{s}.", "")).hostname}`);
  L.control.attribution({ prefix: false }).addTo(map);
  L.tileLayer(template, { attribution: host.innerHTML, referrerPolicy: "origin" }).addTo(map);
}
