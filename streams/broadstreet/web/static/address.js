// Keeps the view in the URL's fragment. A user's id is never stored there.

/** Returns the {position, measure, syndrome, selection} in the fragment. */
export function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const { day, hour, measure, syndrome = "", cluster, area } = Object.fromEntries(fields);
  return {
    position: day ? { day, hour: hour ? Number(hour) : undefined } : null,
    measure: measure === "sickness" ? measure : "activity",
    syndrome,
    selection: cluster ? { cluster } : area ? { area } : {},
  };
}

export function writeAddress({ position, measure, syndrome, selection }) {
  const fields = { day: position?.day, hour: position?.hour, ...selection };
  if (measure !== "activity") fields.measure = measure;
  if (syndrome) fields.syndrome = syndrome;
  const fragment = new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined));
  if (location.hash.slice(1) === String(fragment)) return;
  history.replaceState(null, "", Object.assign(new URL(location), { hash: fragment }));
}
