// The time of each sampled run of a function. In a diff it shows how much of a change is noise.

function stepsPlot({ runs, noise }, width) {
  // One stall must not flatten the rest, so it is drawn as an arrow at the top.
  const usual = (run) => [...run.seconds].sort((a, b) => a - b)[Math.floor(0.95 * (run.seconds.length - 1))] ?? 0;
  const top = 1.4 * most(runs.map(usual));
  const x = linearScale(most(runs.map((run) => run.count)));
  const wholeRuns = { ...x, ticks: (count) => x.ticks(count).filter(Number.isInteger) };
  const y = linearScale(top, TIME_UNITS);
  const plot = new Plot({ width, height: 210, x: wholeRuns, y, title: "Time of a run", xTitle: "Runs so far" });
  if (noise) {
    const [high, low] = [plot.y(runs[0].level * (1 + noise)), plot.y(runs[0].level / (1 + noise))];
    plot.add("rect", { class: "wash limit", x: plot.left, width: plot.right - plot.left, y: high, height: low - high });
  }
  const marks = runs.flatMap((run) =>
    run.seconds.map((seconds, i) => {
      const [x, y] = [plot.x(((i + 1) / run.seconds.length) * run.count), plot.y(seconds)];
      const shape = run.label === "after" ? diamond : circle;
      const d = seconds > top ? `M${x},${y - 4}l4,7h-8z` : shape(x, y, 2.2);
      plot.add("path", { class: `mark sample ${colourOf(run)}`, d });
      const row = [run.label || "took", timeText(seconds), colourOf(run)];
      return { x, y, describe: () => [`Sample ${i + 1} of ${run.seconds.length}`, [row]] };
    }),
  );
  for (const run of runs.filter((run) => run.level))
    plot.add("path", { class: `curve ${colourOf(run)}`, d: `M${plot.left},${plot.y(run.level)}H${plot.right}` });
  return plot.probe(marks);
}

function drawSteps(block) {
  const { functions } = block;
  if (functions.length === 0) return nothing("No function ran often enough to show its steps.");
  const options = functions.map(({ name }) => html("option", {}, name));
  const choice = html("select", { "aria-label": "The function whose runs are shown" }, options);
  const holder = html("div", { class: "steps" });
  choice.onchange = () => {
    const chosen = functions[choice.selectedIndex];
    const levels = chosen.runs.filter((run) => run.level);
    const entries = levels.map((run) => [run.label, run.label, html("b", {}, timeText(run.level))]);
    if (chosen.noise) entries.push(["band", "noise", html("b", {}, shareText(chosen.noise))]);
    holder.replaceChildren(responsive((width) => stepsPlot(chosen, width)), legend(entries) || "");
  };
  choice.onchange();
  return [choice, holder, caption(block.caption)];
}
