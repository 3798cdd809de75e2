// The daily observed and expected counts of the selected cluster or area.

import { createBarSeries, DailyChart } from "./daily-chart.js";
import { createElement, getColour, getElement, setText } from "./dom.js";
import { formatNumber, formatShortDay } from "./format.js";

export class DetailCard {
  #chart;
  #markedRow;

  constructor(onSelectDay) {
    this.#chart = new DailyChart("detail", {
      series: [
        createBarSeries(getColour("sick")),
        { stroke: getColour("ink"), width: 1.5, dash: [4, 3], points: { show: false } },
      ],
      onHover: (row) => showCaption(row ?? this.#markedRow),
      onSelect: onSelectDay,
    });
  }

  /** Shows `series`, the rows of /api/series, with `day` marked. Null hides the card. */
  show(series, title, summary, day) {
    getElement("detail-card").hidden = !series;
    if (!series) return;
    getElement("detail-title").replaceChildren(createElement("bdi", title));
    setText("detail-summary", summary);
    this.#chart.update(series, [(row) => row.observed, (row) => row.expected]);
    this.#chart.markDay(day);
    this.#markedRow = series.find((row) => row.day === day);
    showCaption(this.#markedRow);
  }
}

function showCaption(row) {
  const observed = row?.observed === null ? "too few to show" : `${row?.observed} observed`;
  const expected = row?.expected === null ? "" : `, ${formatNumber(row?.expected ?? 0)} expected`;
  const counts = row ? `${formatShortDay(row.day)}: ${observed}${expected}. ` : "";
  setText("detail-note", `${counts}Bars are observed; the line is expected.`);
}

export const describeCluster = (cluster) =>
  `${formatNumber(cluster.observed)} sick from ${formatShortDay(cluster.start_day)} to ` +
  `${formatShortDay(cluster.day)}${cluster.syndrome === "any" ? "" : ` (${cluster.syndrome})`}: ` +
  `${formatNumber(cluster.relative_risk)} times the expected rate, ` +
  `p = ${cluster.p_value.toPrecision(1)}`;
