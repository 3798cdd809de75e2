// The bounds that the map is first fitted to.

export const createShape = (outline) => L.GeoJSON.geometryToLayer(outline);

/** Returns the bounds of nearly all posts in `counts`, so that outliers do not shrink a city. */
export function findBusiestBounds(counts) {
  const [lat, lon] = ["lat", "lon"].map((axis) => findQuantile(counts, 0.5, (count) => count[axis]));
  const getDistance = (count) => L.latLng(lat, lon).distanceTo([count.lat, count.lon]);
  const maxDistance = 3 * findQuantile(counts, 0.8, getDistance) + 10_000;
  const bounds = L.latLngBounds([]);
  for (const count of counts) {
    if (getDistance(count) <= maxDistance) bounds.extend(createShape(count.outline).getBounds());
  }
  return bounds;
}

/** Returns the `quantile` of `getValue(count)` over `counts`, weighted by their posts. */
function findQuantile(counts, quantile, getValue) {
  const sorted = counts.map((count) => [getValue(count), count.posts]).sort((a, b) => a[0] - b[0]);
  let remaining = quantile * counts.reduce((sum, count) => sum + count.posts, 0);
  return sorted.find(([, posts]) => (remaining -= posts) <= 0)[0];
}
