// The map, charts and signal lists. All of a view is fetched before any of it is drawn, so a failed
// request leaves the previous view whole.

import { readAddress, writeAddress } from "./address.js";
import { fetchJson } from "./api.js";
import { describeCluster, DetailCard } from "./detail.js";
import { getElement, setText } from "./dom.js";
import { formatLongDay } from "./format.js";
import { createAlarmList, createClusterList, summarizeClusters } from "./lists.js";
import { HeatMap } from "./map.js";
import { logUnexpectedError } from "./polling.js";
import { describeTotals, PrevalenceChart } from "./prevalence.js";
import { Timeline } from "./timeline.js";

const HOURLY_NOTE =
  "One hour, rounded to fives. Most areas have too few sick people in an hour to show; " +
  "alarms and clusters are the whole day's";

export class AreaView {
  #config;
  #map;
  #timeline = new Timeline(() => this.#navigate());
  #prevalence = new PrevalenceChart((day) => this.#timeline.seek({ day }));
  #detail = new DetailCard((day) => this.#timeline.seek({ day }));
  #clusterList = createClusterList((cluster) => this.#selectSignal({ cluster: cluster.cluster_id }, cluster));
  #alarmList = createAlarmList((alarm) => this.#selectSignal({ area: alarm.area }, alarm));
  #selection = {}; // {cluster}, {area} or neither
  #summary = { days: [], alarms: [], clusters: [], filter: {} };
  #responses = new Map(); // cached until the summary changes
  #drawnKey = null;
  #drawnView = null;
  #loadCount = 0;

  constructor(config, polygons) {
    this.#config = config;
    this.#map = new HeatMap(config, polygons, (area) => this.#select({ area }));
    getElement("measure").addEventListener("change", () => this.#navigate());
    getElement("syndrome").addEventListener("change", () => this.#navigate(this.refresh()));
    getElement("area").addEventListener("change", ({ target }) => this.#select(target.value ? { area: target.value } : {}));
    getElement("clear-selection").addEventListener("click", () => {
      getElement("area").focus();
      this.#select({});
    });
    addEventListener("hashchange", () => {
      this.#setView(readAddress());
      this.#navigate(this.refresh());
    });
    this.#setView(readAddress());
  }

  /** Fetches the days, alarms and clusters, and redraws what has changed. */
  async refresh() {
    const { syndrome } = this.#getView();
    const filter = syndrome ? { syndrome } : {};
    const [days, clusters, alarms, { clock }] = await Promise.all([
      fetchJson("days", filter),
      fetchJson("clusters", filter),
      fetchJson("alarms"),
      fetchJson("status"),
    ]);
    if (syndrome !== this.#getView().syndrome) return;
    if (syndrome) for (const day of days) day.hourly = false; // hours are not split by syndrome
    const summary = { days, alarms, clusters, filter };
    if (JSON.stringify(summary) !== JSON.stringify(this.#summary)) {
      [this.#summary, this.#responses] = [summary, new Map()];
    }
    this.#timeline.update(days, clock);
    await this.#loadAndDraw();
  }

  #getView() {
    const position = this.#timeline.isFollowing ? null : this.#timeline.frame;
    const measure = getElement("measure").querySelector(":checked").value;
    return { position, measure, syndrome: getElement("syndrome").value, selection: this.#selection };
  }

  #setView({ position, measure, syndrome, selection }) {
    this.#timeline.setPosition(position);
    getElement("measure").querySelector(`[value=${measure}]`).checked = true;
    getElement("syndrome").value = syndrome;
    this.#selection = selection;
  }

  #select(selection) {
    this.#selection = selection;
    return this.#navigate();
  }

  async #selectSignal(selection, signal) {
    this.#selection = selection;
    await this.#timeline.seek({ day: signal.day });
    this.#map.panTo(signal);
    getElement("detail-card").scrollIntoView({ block: "nearest" });
  }

  /** Draws the view that the controls select. If that fails, resets them to the drawn view. */
  #navigate(drawing = this.#loadAndDraw()) {
    return drawing.catch((error) => {
      logUnexpectedError(error);
      if (this.#drawnView) this.#setView(this.#drawnView);
    });
  }

  async #fetchCached(name, parameters) {
    const [responses, key] = [this.#responses, JSON.stringify([name, parameters])];
    if (!responses.has(key)) responses.set(key, await fetchJson(name, parameters));
    return responses.get(key);
  }

  async #loadAndDraw() {
    const [summary, view, frame] = [this.#summary, this.#getView(), this.#timeline.frame];
    const loadNumber = ++this.#loadCount;
    const [areas, hours, series] = await Promise.all([
      frame && this.#fetchCached("areas", { day: frame.day, ...summary.filter }),
      frame?.hour !== undefined && this.#fetchCached("hours", { day: frame.day }),
      frame && Object.keys(view.selection).length > 0 && this.#fetchSeries(view.selection, frame.day),
    ]);
    if (loadNumber !== this.#loadCount) return;
    this.#drawLists(summary, view.selection, frame?.day);
    const key = JSON.stringify([view, frame, summary]);
    if (!frame || key === this.#drawnKey) return;
    this.#drawFrame(summary, view, frame, areas, hours);
    this.#drawDetail(summary, view.selection, frame.day, areas, series);
    [this.#drawnKey, this.#drawnView] = [key, view];
    writeAddress(view);
  }

  /** The series extends a week past `day`, where there is data, to show what followed. */
  #fetchSeries(selection, day) {
    const { days } = this.#summary;
    const lastDay = (days[days.findIndex((row) => row.day === day) + 7] ?? days.at(-1)).day;
    return this.#fetchCached("series", { ...selection, day: lastDay }).catch((error) => {
      if (error.status !== 404) throw error;
    });
  }

  #drawLists({ alarms, clusters }, selection, day) {
    this.#clusterList.update(summarizeClusters(clusters), "No significant cluster.");
    this.#clusterList.markSelected((cluster) => cluster.cluster_id === selection.cluster);
    this.#alarmList.update(alarms, "None. An area needs five earlier days to be judged.");
    this.#alarmList.markSelected((alarm) => alarm.area === selection.area && alarm.day === day);
  }

  #drawFrame({ days, alarms, clusters, filter }, { measure, selection }, frame, areas, hours) {
    const areasById = new Map(areas.map((area) => [area.id, area]));
    const counts = hours
      ? hours
          .filter((count) => count.hour === frame.hour && areasById.has(count.id))
          .map((count) => ({ ...areasById.get(count.id), ...count }))
      : areas;
    const dayClusters = clusters.filter((cluster) => cluster.day === frame.day);
    this.#map.draw({ counts, dayCounts: hours || areas, measure, clusters: dayClusters, selection });
    this.#prevalence.showDays(days, alarms);
    this.#prevalence.markDay(frame.day);

    const title = formatLongDay(frame.day) + (hours ? `, ${String(frame.hour).padStart(2, "0")}:00` : "");
    const unit = this.#config.area_m ? `${this.#config.area_m / 1000} km square` : "area";
    const coverage = counts.length ? `by ${unit}` : `no ${unit} has five people`;
    setText("frame-title", (getElement("time").ariaValueText = title));
    setText("frame-summary", `${hours ? HOURLY_NOTE : describeTotals(frame)} · ${coverage}`);
    const query = new URLSearchParams({ day: frame.day, ...filter });
    for (const format of ["csv", "geojson"]) getElement(format).href = `api/areas.${format}?${query}`;
    fillAreaMenu(areas, selection.area ?? "");
  }

  #drawDetail({ alarms, clusters }, selection, day, areas, series) {
    if (selection.cluster) {
      const events = clusters.filter((event) => event.cluster_id === selection.cluster);
      const event = events.find((event) => event.day <= day) ?? events.at(-1);
      this.#detail.show(event && series, event?.name, event && describeCluster(event), day);
    } else {
      const row = [...areas, ...alarms].find((row) => row.area === selection.area);
      this.#detail.show(series, row?.name ?? selection.area, `All sick posts in ${selection.area}`, day);
    }
  }
}

/** The menu is the keyboard's way to select an area. It is not rebuilt while it has focus. */
function fillAreaMenu(areas, selectedArea) {
  const menu = getElement("area");
  if (document.activeElement !== menu) {
    const options = areas
      .toSorted((a, b) => a.name.localeCompare(b.name))
      .map(({ name, area }) => new Option(name === area ? name : `${name} (${area})`, area));
    menu.replaceChildren(new Option("Select an area", ""), ...options);
  }
  menu.value = selectedArea;
}
