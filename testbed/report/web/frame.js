// What every page shares: elements that hold only text, the theme, and charts that follow it.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const SHADES = 10;

function element(name, attributes = {}, ...children) {
  const made = document.createElement(name);
  Object.assign(made, attributes);
  made.append(...children.filter((child) => child != null && child !== false));
  return made;
}

const note = (text) => element("p", { className: "note" }, text);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const shade = (index) => colour(`shade-${index % SHADES}`);

// plotly reads tags and entities in its labels.
function asText(value, key) {
  if (typeof value === "string" && key !== "hovertemplate") {
    return value.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  }
  if (Array.isArray(value)) return value.map((item) => asText(item));
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([k, item]) => [k, asText(item, k)]));
}

function plotTheme() {
  const axis = {
    gridcolor: colour("grid"),
    linecolor: colour("line"),
    zerolinecolor: colour("line"),
    automargin: true,
    exponentformat: "none",
    separatethousands: true,
    title: { standoff: 8, font: { size: 12 } },
    ticklabelstandoff: 3,
  };
  return {
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("soft") },
    colorway: Array.from({ length: SHADES }, (_, index) => shade(index)),
    margin: { l: 10, r: 14, t: 26, b: 10 },
    legend: { orientation: "h", x: 0, y: 1.06, yanchor: "bottom", maxheight: 0.2 },
    hoverlabel: { namelength: -1 },
    modebar: { bgcolor: colour("card"), color: colour("line"), activecolor: colour("text") },
    xaxis: axis,
    yaxis: axis,
  };
}

const redraws = [];

// `describe` gives {traces, layout}, and is asked again when the theme changes.
function chart(holder, describe) {
  holder.classList.add("chart");
  if (!window.Plotly) {
    holder.replaceChildren(note("To draw this chart here, run 'testbed report' on this folder."));
    return () => {};
  }
  const draw = () => {
    const { traces, layout } = asText(describe());
    for (const trace of traces.filter((one) => "shade" in one)) {
      trace.line = { color: shade(trace.shade), ...trace.line };
      trace.marker = { color: shade(trace.shade), ...trace.marker };
    }
    holder.style.height = `${layout.height ?? 320}px`;
    delete layout.height; // or it would not follow the window's width
    Plotly.react(holder, traces, { template: { layout: plotTheme() }, ...layout }, {
      responsive: true,
      displaylogo: false,
      modeBarButtons: [["toImage", "resetScale2d"]],
    });
  };
  redraws.push(draw);
  queueMicrotask(draw); // once the page is laid out
  return draw;
}

function addThemeSwitch(bar) {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const button = element("button");
  const choose = (dark) => {
    root.dataset.theme = dark ? "dark" : "light";
    button.textContent = dark ? "Light" : "Dark";
    redraws.forEach((redraw) => redraw());
  };
  button.onclick = () => choose(root.dataset.theme !== "dark");
  system.onchange = () => choose(system.matches);
  choose(system.matches);
  bar.append(button);
}

function addLinks(bar) {
  const links = [...document.querySelectorAll("section[id]")].map((section) =>
    element("a", { href: `#${section.id}` }, section.querySelector("h2").textContent),
  );
  bar.append(element("div", {}, ...links));
}

addLinks(document.querySelector("nav"));
addThemeSwitch(document.querySelector("nav"));
for (const holder of document.querySelectorAll("[data-figure]")) {
  chart(holder, () => JSON.parse(holder.dataset.figure));
}
