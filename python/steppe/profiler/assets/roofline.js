// The roofline: each layer's rate of products, under what the machine's arithmetic and memory allow.

const GIGA = 1e9;
// Products that read nothing from memory have no place on the axis, and get a column beside it.
const CACHED_COLUMN = 52;
const MOST_LABELS = 5;
const CHARACTER_PIXELS = 6.4;

const bandwidthText = (run) => `memory at ${sizeText(run.bandwidth)}/s`;

function rooflineScales(runs) {
  const points = runs.flatMap((run) => run.points);
  const ridges = runs.flatMap((run) => (run.bandwidth ? run.roofs.map((roof) => roof.rate / run.bandwidth) : []));
  const intensities = [...points.map((point) => point.intensity).filter(Boolean), ...ridges];
  if (intensities.length === 0) intensities.push(10);
  const rates = [...points, ...runs.flatMap((run) => run.roofs)].map(({ rate }) => rate / GIGA);
  const domain = { left: least(intensities) / 10, right: 2 * most(intensities) };
  domain.bottom = Math.min(least(rates) / 1.6, most(rates) / 12);
  return { domain, x: logScale(domain.left, domain.right), y: logScale(domain.bottom, 1.5 * most(rates)) };
}

// Writes a label at the first of its places that is free, or not at all.
function labeller(plot, width) {
  const taken = [];
  const overlaps = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  return {
    reserve: (x, y, r) => taken.push({ left: x - r - 2, right: x + r + 2, top: y - r, bottom: y + r }),
    write(text, places, style) {
      const length = CHARACTER_PIXELS * text.length;
      for (const [x, y, anchor] of places) {
        const left = anchor === "start" ? x : anchor === "end" ? x - length : x - length / 2;
        const box = { left, right: left + length, top: y - 10, bottom: y + 2 };
        if (left < plot.left || box.right > width || y > plot.bottom) continue;
        if (taken.some((other) => overlaps(box, other))) continue;
        taken.push(box);
        return plot.text(text, x, y, anchor, style);
      }
    },
  };
}

function drawRoofs(plot, run, domain, end, labels) {
  const bandwidth = run.bandwidth / GIGA;
  const start = bandwidth ? Math.max(domain.left, domain.bottom / bandwidth) : domain.left;
  const prefix = run.label && `${run.label}: `;
  for (const { precision, rate } of run.roofs) {
    const y = plot.y(rate / GIGA);
    const slope = `${plot.y(start * bandwidth)}L${plot.x(rate / run.bandwidth)},${y}`;
    const d = `M${plot.x(start)},${bandwidth ? slope : y}H${end}`;
    plot.add("path", { class: `roof ${run.label || "limit"}`, d });
    const text = `${prefix}${shortened(precision, 12)} peak, ${numberText(rate / GIGA)} GFLOP/s`;
    labels.write(text, [-6, -19, 14].map((down) => [plot.right, y + down, "end"]));
  }
  // A diff's slopes lie too close together for labels, so the legend has their figures.
  if (!bandwidth || run.roofs.length === 0 || run.label) return;
  const ridge = most(run.roofs.map((roof) => roof.rate)) / run.bandwidth;
  const places = [0.3, 0.5, 0.15, 0.7].flatMap((along) => {
    const at = start * (ridge / start) ** along;
    return [[plot.x(at) - 10, plot.y(at * bandwidth), "end"], [plot.x(at) + 10, plot.y(at * bandwidth) + 10, "start"]];
  });
  labels.write(bandwidthText(run), places);
}

function describePoint(point, run) {
  return [
    point.layer,
    [
      [`${point.pass} ${run.label}`, timeText(point.seconds)],
      [point.precision, `${numberText(point.rate / GIGA)} GFLOP/s`],
      ["of the peak", point.ofPeak ? shareText(point.ofPeak) : "not measured"],
      ["FLOPs a byte", point.intensity ? numberText(point.intensity) : "all in the cache"],
    ],
  ];
}

function rooflinePlot(runs, width) {
  const points = runs.flatMap((run) => run.points);
  const hasCached = points.some((point) => !point.intensity);
  const { domain, x, y } = rooflineScales(runs);
  const end = width - MARGIN.right;
  const right = MARGIN.right + (hasCached ? CACHED_COLUMN + 16 : 0);
  const plot = new Plot({ width, height: 300, x, y, right, title: "GFLOP/s", xTitle: "FLOPs for each byte from memory" });
  const cachedX = end - CACHED_COLUMN / 2;
  if (hasCached) {
    const height = plot.bottom - plot.top;
    plot.add("rect", { class: "wash limit", x: end - CACHED_COLUMN, width: CACHED_COLUMN, y: plot.top, height });
    plot.text("in cache", cachedX, plot.bottom + 17, "middle");
  }

  const longest = most(points.map((point) => point.seconds));
  const marks = runs.flatMap((run) =>
    run.points.map((point) => ({
      point,
      run,
      x: point.intensity ? plot.x(point.intensity) : cachedX,
      y: plot.y(point.rate / GIGA),
      r: 3 + 5 * Math.sqrt(point.seconds / longest),
      describe: () => describePoint(point, run),
    })),
  );
  marks.sort((a, b) => b.r - a.r);
  const labels = labeller(plot, width);
  for (const mark of marks) labels.reserve(mark.x, mark.y, mark.r);
  for (const run of runs) drawRoofs(plot, run, domain, end, labels);
  for (const { point, run, x, y, r } of marks) {
    const shape = point.pass === "forward" ? circle : diamond;
    plot.add("path", { class: `mark dot ${run.label || point.pass}`, d: shape(x, y, r) });
  }
  const named = new Set();
  for (const { point, x, y, r } of marks) {
    if (named.size === MOST_LABELS || named.has(point.layer)) continue;
    named.add(point.layer);
    const places = [[x + r + 5, y + 4, "start"], [x - r - 5, y + 4, "end"], [x, y + r + 13, "middle"], [x + r, y + r + 13, "end"]];
    labels.write(shortened(point.layer.split("/").at(-1), 20), places, "label");
  }
  return plot.probe(marks);
}

function drawRoofline(block) {
  const runs = block.runs.map((run) => ({ ...run, points: run.points.filter((point) => point.rate > 0) }));
  if (runs.every((run) => run.points.length === 0))
    return nothing("No matrix product ran. The table of layers has the other kernels' GB/s.");
  const passes = ["forward", "backward"].map((pass) => [`${runs.length > 1 ? "limit" : pass} ${pass}-shape`, pass]);
  const entry = (run) => [run.label, run.label, run.bandwidth && html("small", {}, bandwidthText(run))];
  const entries = [...runs.filter((run) => run.label).map(entry), ...passes];
  return [responsive((width) => rooflinePlot(runs, width)), legend(entries), caption(block.caption)];
}
