// The charts over a run's time: the phases' shares, the timeline and the memory curves.

// Narrower bins would beat against the steps.
const LEAST_BIN_PIXELS = 10;

// Two runs share a scale, so that the longer one has the longer bar.
function drawShares({ runs }) {
  const total = (run) => sum(run.phases.map((phase) => phase.seconds));
  const longest = most(runs.map(total));
  return runs.map((run) => {
    const part = ({ name, colour, seconds }) =>
      styled(html("i", { class: `mark ${colour}`, title: name }), { width: percent(seconds / longest) });
    const entry = ({ name, colour, seconds }) => [
      colour,
      html("bdi", {}, name),
      seconds >= 0.005 * total(run) && html("b", {}, shareText(seconds / total(run))),
      html("small", {}, timeText(seconds)),
    ];
    return html(
      "div",
      { class: "shares" },
      run.label && html("h3", {}, run.label),
      html("div", { class: "stack" }, run.phases.map(part)),
      legend(run.phases.map(entry)),
    );
  });
}

// Joins intervals until each is wide enough to see.
function timelineBins(run, plot) {
  const length = run.phases[0].seconds.length;
  const pixels = plot.x(run.end) - plot.left;
  const size = Math.max(1, Math.ceil((LEAST_BIN_PIXELS * length) / Math.max(pixels, 1)));
  return Array.from({ length: Math.ceil(length / size) }, (_, i) => {
    const seconds = run.phases.map((phase) => sum(phase.seconds.slice(i * size, (i + 1) * size)));
    const whole = sum(seconds) || 1;
    const [from, to] = [i, i + 1].map((edge) => Math.min(edge * size * run.interval, run.end));
    return { from, to, shares: seconds.map((own) => own / whole) };
  });
}

function timelinePlot(run, end, width, height) {
  const plot = new Plot({
    width,
    height,
    title: run.label ? `Timeline ${run.label}` : "Timeline",
    x: linearScale(end, TIME_UNITS),
    y: { share: (value) => value, text: shareText, ticks: () => [0, 0.5, 1] },
  });
  const bins = timelineBins(run, plot);
  // Each area reaches down to the axis, and the next one covers it, so that no seam shows.
  for (let p = run.phases.length - 1; p >= 0; --p) {
    const edge = bins.map((bin) => `V${plot.y(sum(bin.shares.slice(0, p + 1)))}H${plot.x(bin.to)}`);
    const d = `M${plot.left},${plot.bottom}${edge.join("")}V${plot.bottom}z`;
    plot.add("path", { class: `mark solid crisp ${run.phases[p].colour}`, d });
  }
  const describe = (bin) => [
    `${timeText(bin.from)} to ${timeText(bin.to)}`,
    run.phases.flatMap(({ name, colour }, p) => (bin.shares[p] ? [[name, shareText(bin.shares[p]), colour]] : [])),
  ];
  return plot.probe(bins.map((bin) => ({ x: plot.x((bin.from + bin.to) / 2), describe: () => describe(bin) })));
}

function drawTimeline({ runs }) {
  const end = most(runs.map((run) => run.end));
  const height = runs.length > 1 ? 130 : 150;
  return runs
    .filter((run) => run.phases.length > 0)
    .map((run) => responsive((width) => timelinePlot(run, end, width, height)));
}

function memoryPlot({ title, runs }, width) {
  const end = most(runs.map((run) => run.end));
  const top = most(runs.map((run) => Math.max(run.peak, most(run.bytes))));
  const x = linearScale(end, TIME_UNITS);
  const plot = new Plot({ width, height: 164, title, x, y: linearScale(1.2 * top || 1e3, SIZE_UNITS) });
  for (const run of runs.filter((run) => run.bytes.length > 0)) {
    const until = (i) => plot.x(Math.min((i + 1) * run.interval, run.end));
    const edge = run.bytes.map((bytes, i) => `V${plot.y(bytes)}H${until(i)}`).join("");
    const d = `M${plot.left},${plot.y(run.bytes[0])}${edge}`;
    plot.add("path", { class: `wash ${colourOf(run)}`, d: `${d}V${plot.bottom}H${plot.left}z` });
    plot.add("path", { class: `mark curve ${colourOf(run)}`, d });
  }
  const highestFirst = runs.filter((run) => run.peak > 0).sort((a, b) => b.peak - a.peak);
  highestFirst.forEach((run, rank) => {
    const [atX, atY] = [plot.x(run.peakTime), plot.y(run.peak)];
    plot.add("path", { class: `peak dot ${colourOf(run)}`, d: circle(atX, atY, 4) });
    const isBelow = rank > 0 && atY - plot.y(highestFirst[0].peak) < 24;
    const anchor = atX > plot.right - 60 ? "end" : atX < plot.left + 60 ? "start" : "middle";
    plot.text(`${run.label || "peak"} ${sizeText(run.peak)}`, atX, atY + (isBelow ? 17 : -8), anchor, "label");
  });

  const describe = (time) => [
    `At ${timeText(time)}`,
    runs.flatMap((run) => {
      const bytes = time <= run.end ? run.bytes[Math.floor(time / run.interval)] : undefined;
      return bytes === undefined ? [] : [[run.label || "in use", sizeText(bytes), colourOf(run)]];
    }),
  ];
  const count = Math.ceil(plot.right - plot.left);
  const times = Array.from({ length: count }, (_, i) => ((i + 0.5) * end) / count);
  return plot.probe(times.map((time) => ({ x: plot.x(time), describe: () => describe(time) })));
}

function drawMemory({ panels }) {
  const plots = panels.map((panel) => responsive((width) => memoryPlot(panel, width)));
  const labelled = panels[0].runs.filter((run) => run.label);
  return [...plots, legend(labelled.map(({ label }) => [label, label]))];
}
