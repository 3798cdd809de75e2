// A chart with one point for each day, which shades the day that the map shows.

import { getColour, getElement } from "./dom.js";
import { formatShortDay } from "./format.js";

const HEIGHT_PX = 120;
const DAY_S = 86_400;

const toUnixTime = (day) => Date.parse(day) / 1000;

/** Returns a uPlot scale from 0 to `headroom` times the largest value. */
export const createZeroScale = (headroom) => ({ range: (_chart, _min, max) => [0, (max || 1) * headroom] });

export const createBarSeries = (fill) => ({
  fill,
  paths: uPlot.paths.bars({ size: [0.7, 28] }),
  points: { show: false },
});

export class DailyChart {
  #rows = [];
  #markedDay = null;
  #chart;

  /** `series` and `scales` are uPlot's. `onHover` gets a row or undefined; `onSelect`, a day. */
  constructor(id, { series, scales = {}, onHover, onSelect }) {
    const container = getElement(id);
    const options = this.#createOptions(container.clientWidth, series, scales, onHover);
    this.#chart = new uPlot(options, [[], ...series.map(() => [])], container);
    this.#chart.over.addEventListener("click", () => {
      const row = this.#rows[this.#chart.cursor.idx];
      if (row) onSelect(row.day);
    });
    const resize = () => this.#chart.setSize({ width: container.clientWidth, height: HEIGHT_PX });
    new ResizeObserver(resize).observe(container);
  }

  /** Draws `rows`, each with a `day`. `getters` has a function of a row for each series. */
  update(rows, getters) {
    this.#rows = rows;
    this.#chart.setData([(row) => toUnixTime(row.day), ...getters].map((getter) => rows.map(getter)));
  }

  markDay(day) {
    this.#markedDay = day;
    this.#chart.redraw(false);
  }

  #createOptions(width, series, scales, onHover) {
    const font = `11px ${getComputedStyle(document.body).fontFamily}`;
    const axis = { font, stroke: getColour("muted"), ticks: { show: false } };
    return {
      width,
      height: HEIGHT_PX,
      padding: [8, 14, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      scales: {
        x: { time: false, range: (_chart, first, last) => [first - DAY_S / 2, last + DAY_S / 2] },
        y: createZeroScale(1.15),
        ...scales,
      },
      axes: [
        {
          ...axis,
          size: 26,
          space: 56,
          grid: { show: false },
          incrs: [1, 2, 4, 7, 14, 28, 91, 182, 364, 3640].map((days) => days * DAY_S),
          values: (_chart, ticks) => ticks.map((tick) => (this.#rows.length ? formatShortDay(tick * 1000) : "")),
        },
        { ...axis, size: 36, space: 24, grid: { stroke: getColour("rule"), width: 1 } },
      ],
      series: [{}, ...series],
      hooks: {
        drawClear: [(chart) => this.#shadeMarkedDay(chart)],
        setCursor: [(chart) => onHover(this.#rows[chart.cursor.idx])],
      },
    };
  }

  #shadeMarkedDay(chart) {
    if (!this.#markedDay) return;
    const [left, right] = [-1, 1].map((side) =>
      chart.valToPos(toUnixTime(this.#markedDay) + (side * DAY_S) / 2, "x", true),
    );
    chart.ctx.save();
    chart.ctx.fillStyle = getColour("selected");
    chart.ctx.fillRect(left, chart.bbox.top, Math.max(2, right - left), chart.bbox.height);
    chart.ctx.restore();
  }
}
