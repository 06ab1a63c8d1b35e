// Builds the page from the sections that _page.py has put in it.

// Findings put names in backticks.
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? html("code", {}, part) : part));
}

function drawNotes({ notes }) {
  const cost = (seconds) =>
    html("p", { class: "cost" }, html("b", {}, timeText(Math.abs(seconds))), seconds > 0 ? " lost" : " gained");
  const item = ({ tone, seconds, text, advice }) =>
    html(
      "li",
      { class: tone },
      html("div", {}, html("p", { class: "cause" }, prose(text)), advice && html("p", { class: "advice" }, prose(advice))),
      seconds && cost(seconds),
    );
  return html("ol", { class: "notes" }, notes.map(item));
}

function definitions(style, pairs) {
  const pair = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return html("dl", { class: style }, pairs.map(pair));
}

const BLOCKS = {
  notes: drawNotes,
  shares: drawShares,
  timeline: drawTimeline,
  memory: drawMemory,
  roofline: drawRoofline,
  steps: drawSteps,
  table: drawTable,
  facts: ({ facts }) => definitions("facts", facts),
};

function drawSection({ title, half, blocks }) {
  const content = blocks.map((block) => html("div", { "data-block": block.type }, BLOCKS[block.type](block)));
  return html("section", { class: half ? "half" : "", "aria-label": title }, html("h2", {}, title), content);
}

const view = JSON.parse(document.getElementById("view").textContent);
const heading = [
  html("p", { class: "brand" }, `steppe ${view.kind}`),
  html("h1", {}, view.title),
  ...view.about.map((line) => html("p", { class: "about" }, line)),
];
document.body.append(
  html("header", {}, html("div", {}, heading), definitions("figures", view.figures)),
  html("main", {}, view.sections.map(drawSection)),
  tip,
);
