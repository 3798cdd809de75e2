// Sick posts per 1,000 by day, over the post volume.

import { createBarSeries, createZeroScale, DailyChart } from "./daily-chart.js";
import { getColour, setText } from "./dom.js";
import { formatCount, formatNumber, formatShortDay } from "./format.js";

const CAPTION = "Bars are all posts. Large dots are days with alarms.";

const computeRate = ({ posts, sick }) => (posts && sick !== null ? (1000 * sick) / posts : null);

export class PrevalenceChart extends DailyChart {
  constructor(onSelect) {
    const [line, alarm] = [getColour("sick"), getColour("alarm")];
    super("prevalence", {
      series: [
        { scale: "posts", ...createBarSeries(getColour("posts-1")) },
        { stroke: line, width: 2, points: { show: true, size: 3, fill: line } },
        { stroke: alarm, paths: () => null, points: { show: true, size: 8, fill: alarm } },
      ],
      scales: { posts: createZeroScale(3) },
      onHover: showCaption,
      onSelect,
    });
    showCaption();
  }

  /** Draws the rows of /api/days, with a dot on each day of `alarms`. */
  showDays(days, alarms) {
    const alarmDays = new Set(alarms.map((alarm) => alarm.day));
    const getAlarmRate = (day) => (alarmDays.has(day.day) ? computeRate(day) : null);
    this.update(days, [(day) => day.posts, computeRate, getAlarmRate]);
  }
}

function showCaption(day) {
  setText("prevalence-note", day ? `${formatShortDay(day.day)}: ${describeTotals(day)}` : CAPTION);
}

export function describeTotals(day) {
  if (day.posts === null) return "No posts, or too few people to show";
  const posts = formatCount(day.posts, "post");
  if (day.sick === null) return posts;
  return `${posts}, ${formatNumber(day.sick)} sick (${formatNumber(computeRate(day))} in 1,000)`;
}
