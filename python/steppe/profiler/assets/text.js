// Elements, and numbers as people read them. The page joins all scripts into one module.

// Strings among the children become text nodes, so nothing here ever parses markup.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// The page's content security policy forbids style attributes, but allows the `style` property.
function styled(node, style) {
  Object.assign(node.style, style);
  return node;
}

const caption = (text) => text && html("p", { class: "caption" }, text);
const nothing = (text) => html("p", { class: "nothing" }, text);
const swatch = (colour) => html("i", { class: `swatch ${colour}` });

const sum = (values) => values.reduce((a, b) => a + b, 0);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const percent = (share) => `${100 * share}%`;

const countText = (count) => Math.round(count).toLocaleString("en-US");

function numberText(value) {
  return value >= 99.95 ? countText(value) : value.toFixed(value >= 9.995 ? 1 : 2);
}

// `units` are [size, name], the largest first.
function inUnits(value, units, write = numberText) {
  const [size, name] = units.find(([size]) => value >= 0.9995 * size) ?? units.at(-1);
  return value === 0 ? "0" : `${write(value / size)} ${name}`;
}

const TIME_UNITS = [[1, "s"], [1e-3, "ms"], [1e-6, "µs"]];
const SIZE_UNITS = [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]];

const timeText = (seconds) => inUnits(seconds, TIME_UNITS);
const sizeText = (bytes) => inUnits(bytes, SIZE_UNITS, bytes < 1e3 ? countText : numberText);
const gainText = (seconds) => (seconds > 0 ? "+" : seconds < 0 ? "−" : "") + timeText(Math.abs(seconds));
const shareText = (share) => (share > 0 && share < 0.005 ? "<1%" : `${countText(100 * share)}%`);
const tickText = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 4 });

// The end of a layer's path says most.
function shortened(name, length) {
  const characters = Array.from(name);
  return characters.length <= length ? name : `…${characters.slice(1 - length).join("")}`;
}
