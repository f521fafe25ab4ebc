// Each threshold against what it watches: ECN the egress queue, and XOFF the bytes held for an ingress.

const QUEUES = grouped(TABLES.queues, (queue) => queue.port);
const MOST_INGRESSES = 10;
const FIRST_EGRESSES = 4;

// The series is of all a port's priorities, so it stands for one only if the others held little.
function markingOf(port) {
  const queues = [...(QUEUES.get(port) ?? [])].sort((a, b) => b.peak_queue_bytes - a.peak_queue_bytes);
  const [main, ...others] = queues;
  if (!queues.some((queue) => queue.ecn_min_bytes != null)) return {};
  const rest = others.reduce((sum, queue) => sum + queue.peak_queue_bytes, 0);
  if (main.ecn_min_bytes == null || rest > 0.1 * main.peak_queue_bytes) {
    return { why: "No ECN lines: they apply to one priority, and this is the sum of several." };
  }
  if (DATA.scenario.switch.fabric === "scheduled") {
    return { why: "No ECN lines: this fabric marks by its virtual output queues." };
  }
  const saved = DATA.markings?.find((one) => one.port === port && one.priority === main.priority);
  return { min: main.ecn_min_bytes, max: saved?.max_bytes, priority: main.priority };
}

function thresholdLine(bytes, text, yanchor) {
  return {
    type: "line",
    xref: "paper",
    x0: 0,
    x1: 1,
    y0: bytes / 1000,
    y1: bytes / 1000,
    line: { color: colour("warn"), width: 1.3, dash: "dash" },
    label: { text, textposition: "end", yanchor, font: { size: 11, color: colour("warn") } },
  };
}

function addEgress(parent, port) {
  const samples = SERIES.port.get(port);
  const { min, max, priority, why } = markingOf(port);
  const { peak_queue_bytes: peak, drops, ecn_marks: marks } = PORTS.get(port);
  const facts = `Peak ${asSize(peak)}, ${asNumber(drops)} dropped, ${asNumber(marks)} marked.`;
  const ecn = min != null ? `ECN's thresholds are those of priority ${priority}.` : (why ?? "");
  const top = largest([peak, min, max]);
  const [minAnchor, same] = [max - min < 0.1 * top && min > 0.1 * top ? "top" : "bottom", min === max];
  addFigure(parent, `Egress queue of ${port}`, `${facts} ${ecn}${eventKey(port)}`, () => ({
    traces: [{
      ...steps(samples, (sample) => sample.queue / 1000),
      line: { shape: "vh", width: 1.3 },
      fill: "tozeroy",
      fillcolor: `${shade(0)}26`,
      hovertemplate: "%{y:,.1f} KB<extra></extra>",
    }],
    layout: {
      height: 250,
      hovermode: "x",
      xaxis: timeAxis(),
      yaxis: { title: { text: "Peak in interval (KB)" }, range: [0, (1.15 * top) / 1000] },
      shapes: [
        min != null && !same && thresholdLine(min, `ECN min ${asSize(min)}`, minAnchor),
        max != null && thresholdLine(max, `ECN ${same ? "" : "max "}${asSize(max)}`, "bottom"),
        ...eventMarks(port),
      ].filter(Boolean),
    },
  }));
}

function addIngresses(parent) {
  const limitOf = (queue) => queue.xoff_bytes + queue.headroom_configured_bytes;
  const overran = (queue) => queue.drops_by_cause?.headroom > 0 || queue.headroom_peak_bytes > queue.headroom_configured_bytes;
  const fullness = (queue) => queue.peak_ingress_bytes / (limitOf(queue) || 1);
  const all = TABLES.queues.filter((queue) => queue.xoff_bytes != null && queue.peak_ingress_bytes);
  all.sort((a, b) => overran(b) - overran(a) || fullness(b) - fullness(a));
  const queues = all.slice(0, MOST_INGRESSES);
  if (!queues.length) return;
  const y = queues.map((queue) => `${queue.port} p${queue.priority}`);
  const kilobytes = (key) => queues.map((queue) => queue[key] / 1000);
  const bars = { type: "bar", orientation: "h", y, hovertemplate: "%{x:,.1f} KB" };
  const caption =
    "The fullest first. XOFF watches the bytes that came in by a port " +
    "and have not left the switch. A dynamic threshold is shown as it stood at the peak.";
  addFigure(parent, "Ingress peaks against XOFF", caption, () => ({
    traces: [
      {
        ...bars,
        name: "Headroom",
        base: kilobytes("xoff_bytes"),
        x: kilobytes("headroom_configured_bytes"),
        hovertemplate: "from %{base:,.1f} to %{x:,.1f} KB",
        width: 0.8,
        marker: { color: `${colour("warn")}40` },
      },
      {
        ...bars,
        name: "Peak (red: overran)",
        x: kilobytes("peak_ingress_bytes"),
        width: 0.36,
        marker: { color: queues.map((queue) => (overran(queue) ? colour("bad") : shade(0))) },
      },
      {
        y,
        name: "XOFF",
        x: kilobytes("xoff_bytes"),
        mode: "markers",
        hovertemplate: bars.hovertemplate,
        marker: { symbol: "line-ns", size: 16, line: { color: colour("text"), width: 2 } },
      },
    ],
    layout: {
      height: Math.max(100 + 17 * queues.length, 230),
      barmode: "overlay",
      hovermode: "y unified",
      xaxis: { title: { text: "Held for the ingress port (KB)" }, rangemode: "tozero" },
      yaxis: { type: "category", autorange: "reversed", showgrid: false, dtick: 1, ticklabelstandoff: 4 },
    },
  }));
}

function showQueues(section) {
  const grid = element("div", { className: "columns" });
  const sampled = TABLES.ports.filter((port) => SERIES.port.has(port.port) && port.peak_queue_bytes);
  const deepest = largest(sampled.map((port) => port.peak_queue_bytes));
  const matters = (port) => port.drops || port.peak_queue_bytes > deepest / 10;
  const [first, ...others] = sampled.filter(matters);
  section.append(grid);
  if (first) addEgress(grid, first.port);
  addIngresses(grid);
  const shown = [first, ...others.slice(0, FIRST_EGRESSES - grid.children.length)];
  shown.slice(1).forEach((port) => addEgress(grid, port.port));

  const rest = sampled.filter((port) => !shown.includes(port));
  const more = element("button", {}, `Show all sampled ports (${rest.length} more)`);
  more.onclick = () => (rest.forEach((port) => addEgress(grid, port.port)), more.remove());
  if (rest.length) section.append(more);
  const missed = TABLES.ports.filter((p) => p.drops_by_cause.buffer && !SERIES.port.has(p.port));
  if (!first) section.append(note("The results hold no queue over time."));
  else if (missed.length) {
    const names = missed.slice(0, 4).map((port) => port.port).join(", ");
    section.append(note(`Ports that dropped but were not sampled can be named in measure.ports: ${names}.`));
  }
}

showQueues(document.getElementById("queues"));
