// What all charts share: scales, axes, legends, and details under the pointer.

const MARGIN = { left: 56, right: 20, top: 20, bottom: 24 };

// Draws again whenever its width changes, so that text keeps its size on any screen.
function responsive(draw) {
  const node = html("div", { class: "plot" });
  let width = 0;
  new ResizeObserver(() => {
    if (node.clientWidth === width || node.clientWidth === 0) return;
    width = node.clientWidth;
    node.replaceChildren(draw(width));
  }).observe(node);
  return node;
}

// A scale gives `share`, from 0 to 1 along its axis, and about `count` ticks.
function linearScale(top, units) {
  const end = top > 1e-12 ? top : 1;
  return {
    share: (value) => Math.min(value / end, 1),
    text: (value) => (units ? inUnits(value, units, tickText) : tickText(value)),
    ticks(count) {
      const power = 10 ** Math.floor(Math.log10(end / count));
      const step = power * [1, 2, 5, 10].find((factor) => power * factor * count * 1.001 >= end);
      return Array.from({ length: Math.floor(end / step + 1e-9) + 1 }, (_, i) => i * step);
    },
  };
}

function logScale(low, high) {
  const exponent = (value) => Math.max(-20, Math.min(20, Math.log10(value)));
  const [from, to] = [exponent(low) - 0.01, exponent(high) + 0.01];
  return {
    share: (value) => Math.max(0, Math.min(1, (exponent(value) - from) / (to - from))),
    text: tickText,
    ticks(count) {
      const factors = 3 * (to - from) <= count ? [1, 2, 5] : 2 * (to - from) <= count ? [1, 3] : [1];
      const ticks = [];
      for (let power = Math.floor(from); power <= to; power += Math.ceil((to - from) / count))
        ticks.push(...factors.map((factor) => factor * 10 ** power));
      return ticks.filter((tick) => Math.log10(tick) >= from && Math.log10(tick) <= to);
    },
  };
}

class Plot {
  // `title` stands above the plot, and `xTitle` below it.
  constructor({ width, height, x, y, title, xTitle, right = MARGIN.right }) {
    this.left = MARGIN.left;
    this.right = width - right;
    this.top = MARGIN.top + 6;
    this.bottom = height - MARGIN.bottom - (xTitle ? 16 : 0);
    this.x = (value) => this.left + x.share(value) * (this.right - this.left);
    this.y = (value) => this.bottom - y.share(value) * (this.bottom - this.top);
    this.node = svg("svg", { width, height, role: "img", "aria-label": title });

    this.text(title, 0, 12, "start", "title");
    if (xTitle) this.text(xTitle, (this.left + this.right) / 2, height - 4, "middle");
    for (const tick of y.ticks(Math.max(2, (this.bottom - this.top) / 28))) {
      this.add("path", { class: "grid", d: `M${this.left},${this.y(tick)}H${this.right}` });
      this.text(y.text(tick), this.left - 8, this.y(tick) + 4, "end");
    }
    for (const tick of x.ticks(Math.max(2, (this.right - this.left) / 70))) {
      this.add("path", { class: "axis", d: `M${this.x(tick)},${this.bottom}v4` });
      this.text(x.text(tick), this.x(tick), this.bottom + 17, "middle");
    }
    this.add("path", { class: "axis", d: `M${this.left},${this.bottom}H${this.right}` });
  }

  add(tag, attributes) {
    return this.node.appendChild(svg(tag, attributes));
  }

  text(words, x, y, anchor, style = "") {
    this.node.append(svg("text", { x, y, "text-anchor": anchor, class: style }, words));
  }

  // Each target has `describe`, and a place: `x` alone, or with `y`. Arrow keys reach them too.
  probe(targets) {
    if (targets.length === 0) return this.node;
    const cursor = this.add("path", { class: "cursor" });
    let current = -1;
    const show = (index) => {
      const { x, y, describe } = targets[(current = index)];
      const isPoint = y !== undefined;
      cursor.setAttribute("d", isPoint ? circle(x, y, 10) : `M${x},${this.top}V${this.bottom}`);
      const box = this.node.getBoundingClientRect();
      showTip(describe(), box.left + x, box.top + (y ?? this.top));
    };
    this.node.tabIndex = 0;
    this.node.onpointermove = this.node.onpointerdown = ({ clientX, clientY }) => {
      const box = this.node.getBoundingClientRect();
      const [atX, atY] = [clientX - box.left, clientY - box.top];
      const distances = targets.map(({ x, y }) => Math.hypot(x - atX, (y ?? atY) - atY));
      show(distances.indexOf(least(distances)));
    };
    this.node.onkeydown = ({ key }) => {
      const step = key === "ArrowRight" ? 1 : key === "ArrowLeft" ? -1 : 0;
      if (step) show(Math.max(0, Math.min(targets.length - 1, current + step)));
    };
    this.node.onblur = () => {
      cursor.removeAttribute("d");
      tip.hidden = true;
    };
    // A finger leaves as soon as it is lifted, before its details can be read.
    this.node.onpointerleave = ({ pointerType }) => pointerType === "touch" || this.node.onblur();
    return this.node;
  }
}

const circle = (x, y, r) => `M${x - r},${y}a${r},${r} 0 1 0 ${2 * r},0a${r},${r} 0 1 0 ${-2 * r},0z`;
const diamond = (x, y, r) => `M${x},${y - 1.25 * r}L${x + 1.25 * r},${y}L${x},${y + 1.25 * r}L${x - 1.25 * r},${y}z`;

const tip = html("div", { class: "tip", role: "status", hidden: "" });

// `rows` are [name, value], with a colour as the third if they have one.
function showTip([heading, rows], x, y) {
  const line = ([name, value, colour]) =>
    html("div", {}, html("span", {}, colour && swatch(colour), name), html("span", {}, value));
  tip.replaceChildren(html("strong", {}, heading), ...rows.map(line));
  tip.hidden = false;
  const fits = x + tip.offsetWidth + 24 < document.documentElement.clientWidth;
  const left = fits ? x + 14 : Math.max(4, x - tip.offsetWidth - 14);
  styled(tip, { left: `${left + scrollX}px`, top: `${y + 12 + scrollY}px` });
}

// `entries` are [colour, ...content].
function legend(entries) {
  const item = ([colour, ...content]) => html("li", {}, swatch(colour), content);
  return entries.length > 0 && html("ul", { class: "legend" }, entries.map(item));
}

const colourOf = (run) => run.label || "run";
