// A chart of a server's samples, with its events marked on it.

/** @import { Point, Story } from "./reports.js" */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {{label: string, of: (point: Point) => number | null}[]} series
 * @property {(value: number) => string} show
 * @property {number} [top] The least that its scale reaches.
 * @property {boolean} [isLevel] Whether each value holds through its period, and is not a speed.
 */

const HEIGHT = 150;
const COLOURS = ["#3b82f6", "#d97706"];
// It reads on both light and dark.
const AXES = "#7b8596";
const MARKS = { trouble: "#ef4444", other: "#8b94a3" };

class SampleChart extends HTMLElement {
  /** @type {uPlot | undefined} */
  #plot;
  /** @type {{chart: Chart, story: Story} | undefined} */
  #shown;
  #sizes = new ResizeObserver(() => this.#plot?.setSize({ width: this.clientWidth, height: HEIGHT }));

  /** @param {{chart: Chart, story: Story}} content */
  set content(content) {
    const before = this.#shown;
    this.#shown = content;
    if (before?.chart !== content.chart) this.#create();
    else if (before.story !== content.story) this.#plot?.setData(columns(content.chart, content.story));
  }

  connectedCallback() {
    this.#sizes.observe(this);
    this.#create();
  }

  disconnectedCallback() {
    this.#sizes.disconnect();
    this.#plot?.destroy();
    this.#plot = undefined;
  }

  #create() {
    if (!this.#shown || !this.isConnected) return;
    const { chart, story } = this.#shown;
    const now = () => this.#shown?.story ?? story;
    const line = { stroke: "#8b94a326", width: 1 };
    const axis = { stroke: AXES, grid: line, ticks: line, font: "11px system-ui" };
    /** @type {uPlot.Series[]} */
    const series = chart.series.map(({ label }, index) => ({
      label,
      stroke: COLOURS[index],
      fill: chart.isLevel ? `${COLOURS[index]}22` : undefined,
      width: 2,
      paths: chart.isLevel ? uPlot.paths.stepped?.({ align: -1 }) : undefined,
      points: { show: !chart.isLevel, size: 4, fill: COLOURS[index] },
      value: legend(chart.show),
    }));
    const clock = (/** @type {number} */ time) => new Date(time * 1000).toTimeString().slice(0, 5);
    /** @type {uPlot.Options} */
    const options = {
      width: this.clientWidth,
      height: HEIGHT,
      cursor: { sync: { key: "samples" }, drag: { x: false }, y: false },
      scales: {
        x: { range: () => [now().from, now().to] },
        y: { range: (_, _least, most) => [0, Math.max((most ?? 0) * 1.1, chart.top ?? 1)] },
      },
      axes: [
        { ...axis, size: 26, space: 60, values: (_, times) => times.map(clock) },
        { ...axis, size: 62, values: (_, values) => values.map(chart.show) },
      ],
      series: [{ label: "at", value: legend(clock) }, ...series],
      hooks: { draw: [(plot) => markEvents(plot, now())] },
    };
    this.#plot?.destroy();
    this.#plot = new uPlot(options, columns(chart, story), this);
  }
}

customElements.define("sample-chart", SampleChart);

/**
 * The value under the pointer, or else the latest.
 * @param {(value: number) => string} show
 * @returns {uPlot.Series.Value}
 */
function legend(show) {
  return (plot, pointed, series, index) => {
    const values = plot.data[series] ?? [];
    const value = index === null ? values[values.length - 1] : pointed;
    return value == null ? "–" : show(value);
  };
}

/**
 * Where samples are missing there is a gap, and no line across it.
 * @param {Chart} chart
 * @param {Story} story
 * @returns {uPlot.AlignedData}
 */
function columns(chart, { points, step }) {
  const rows = points.flatMap((point, index) => {
    const followsGap = point.time - (points[index - 1]?.time ?? 0) > step * 2.5;
    const start = [
      { time: point.time - step - 1, point: undefined },
      { time: point.time - step, point: chart.isLevel ? point : undefined },
    ];
    return [...(followsGap ? start : []), { time: point.time, point }];
  });
  return [
    rows.map(({ time }) => time),
    ...chart.series.map(({ of }) => rows.map(({ point }) => (point ? of(point) : null))),
  ];
}

/**
 * @param {uPlot} plot
 * @param {Story} story
 */
function markEvents(plot, story) {
  const { ctx, bbox } = plot;
  ctx.save();
  // Trouble comes last, so that the restart a second later does not cover it.
  for (const event of story.events.toSorted((a, b) => Number(a.trouble) - Number(b.trouble))) {
    const x = Math.round(plot.valToPos(Date.parse(event.time) / 1000, "x", true));
    const half = 4 * uPlot.pxRatio;
    ctx.fillStyle = event.trouble ? MARKS.trouble : MARKS.other;
    ctx.fillRect(x, bbox.top, uPlot.pxRatio, bbox.height);
    ctx.fill(new Path2D(`M${x - half} ${bbox.top - half} h${2 * half + uPlot.pxRatio} L${x} ${bbox.top + half}z`));
  }
  ctx.restore();
}
