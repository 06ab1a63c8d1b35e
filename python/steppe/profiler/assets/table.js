// Tables that sort and filter. Only the rows in view are elements, so long ones stay quick.

const FIRST_ROWS = 10;
const MORE_ROWS = 200;
const TEXT_KINDS = ["name", "text", "word", "run"];
const collator = new Intl.Collator("en", { numeric: true });

function meter(text, from, to, colour) {
  const bar = styled(html("i", { class: colour }), { left: percent(from), width: percent(to - from) });
  return html("span", { class: "meter" }, html("span", {}, text), html("span", { class: "track" }, bar));
}

// On a logarithmic scale, from half the median to twice that.
function spreadBox(quantiles) {
  const [low, first, median, third, high] = quantiles;
  const x = (value) => 48 + 46 * Math.max(-1, Math.min(1, Math.log2(value / median) || 0));
  return svg(
    "svg",
    { width: 96, height: 12, role: "img" },
    svg("title", {}, `90% from ${timeText(low)} to ${timeText(high)}`),
    svg("path", { class: "curve", d: `M${x(low)},6H${x(high)}` }),
    svg("rect", { class: "solid", x: x(first) - 1, width: x(third) - x(first) + 2, y: 1, height: 10, rx: 2 }),
  );
}

// Each takes a value, and the largest magnitude in its column.
const CELLS = {
  // A path may break after each of its parts.
  name: (text) => text.split(/(?<=\/)/).flatMap((part) => [part, html("wbr")]),
  text: String,
  word: String,
  run: (label) => [swatch(label), label],
  time: timeText,
  size: sizeText,
  count: countText,
  number: numberText,
  share: shareText,
  gain: gainText,
  factor: (value) => `${numberText(value)}×`,
  spread: spreadBox,
  bar: (share) => meter(shareText(share), 0, Math.min(share, 1), ""),
  change(seconds, largest) {
    const end = 0.5 + seconds / (2 * largest || 1);
    const colour = seconds > 0 ? "bad" : "good";
    return meter(gainText(seconds), Math.min(end, 0.5), Math.max(end, 0.5), colour);
  },
};

// Empty cells come last in either direction.
function sortedRows(rows, index, kind, sign) {
  const key = (value) => (kind === "spread" ? value[4] / value[0] || 0 : value);
  const compare = TEXT_KINDS.includes(kind) ? collator.compare : (a, b) => key(a) - key(b);
  const isEmpty = (row) => row[index] === null || row[index] === "";
  const full = rows.filter((row) => !isEmpty(row));
  return full.sort((a, b) => sign * compare(a[index], b[index])).concat(rows.filter(isEmpty));
}

function drawTable(block) {
  const { columns } = block;
  if (block.rows.length === 0) return block.ifEmpty && nothing(block.ifEmpty);
  let rows = block.rows;
  let limit = rows.length <= FIRST_ROWS + 2 ? rows.length : FIRST_ROWS;
  const largest = columns.map(
    ({ kind }, i) => kind === "change" && most(rows.map((row) => Math.abs(row[i]))),
  );
  const cellClass = ({ kind }) => `cell-${TEXT_KINDS.includes(kind) ? kind : "number"}`;

  const body = html("tbody");
  const count = html("span", { role: "status" });
  const more = html("button", { type: "button", class: "more" }, "Show more");
  const filter = html("input", { type: "search", placeholder: "Filter", "aria-label": "Filter the rows" });
  const heads = columns.map((column, index) => {
    const button = html("button", { type: "button" }, column.title);
    button.onclick = () => sortBy(index);
    return html("th", { scope: "col", class: cellClass(column) }, button);
  });

  function drawRow(row) {
    const cells = columns.map((column, i) =>
      html("td", { class: cellClass(column) }, row[i] !== null && CELLS[column.kind](row[i], largest[i])),
    );
    const isFaint = block.quiet || row.at(-1) === block.faint;
    return html("tr", { class: isFaint ? "faint" : columns[1].kind === "run" ? row[1] : "" }, cells);
  }

  function update() {
    const words = filter.value.toLowerCase().split(" ").filter(Boolean);
    const has = (row, word) => row.some((cell) => typeof cell === "string" && cell.toLowerCase().includes(word));
    const found = rows.filter((row) => words.every((word) => has(row, word)));
    body.replaceChildren(...found.slice(0, limit).map(drawRow));
    more.hidden = found.length <= limit;
    const shown = `${countText(body.rows.length)} of ${countText(found.length)} rows`;
    count.textContent = found.length === 0 ? "No row matches." : more.hidden ? "" : shown;
  }

  function sortBy(index) {
    const { kind } = columns[index];
    const before = heads[index].getAttribute("aria-sort");
    const ascends = before ? before === "descending" : TEXT_KINDS.includes(kind);
    for (const head of heads) head.removeAttribute("aria-sort");
    heads[index].setAttribute("aria-sort", ascends ? "ascending" : "descending");
    rows = sortedRows(rows, index, kind, ascends ? 1 : -1);
    update();
  }

  filter.oninput = update;
  more.onclick = () => {
    limit += MORE_ROWS;
    update();
  };
  if (block.order) sortBy(columns.findIndex(({ title }) => title === block.order));
  else update();

  const parts = [
    (block.filter || rows.length > limit) && filter,
    html("div", { class: "scrolls" }, html("table", {}, html("thead", {}, html("tr", {}, heads)), body)),
    html("p", { class: "rest" }, count, more),
    caption(block.caption),
  ];
  if (!block.folded) return html("div", { class: "table" }, parts);
  return html("details", {}, html("summary", {}, block.folded), html("div", { class: "table" }, parts));
}
