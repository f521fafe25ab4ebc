// Egress queues over time against ECN and XOFF, and the bytes held for each ingress against its XOFF.

const QUEUES = grouped(TABLES.queues, (queue) => queue.port);
const MOST_INGRESSES = 10;
const FIRST_EGRESSES = 4;

const THRESHOLDS =
  "ECN marks by the depth of an egress queue. XOFF counts each ingress port apart, so a queue " +
  "brings on pauses somewhere between one port's XOFF and the sum over all the ports that feed it.";

const recordOf = (records, { port, priority }) => records?.find((one) => one.port === port && one.priority === priority);

function ecnOf(queue, top) {
  const [min, max] = [queue.ecn_min_bytes, recordOf(DATA.markings, queue)?.max_bytes];
  if (min == null) return [];
  const line = (name, bytes, yanchor) => ({ name, bytes, yanchor, textposition: "end", tone: "warn", dash: "dash" });
  if (max == null || min === max) return [line(min === max ? "ECN" : "ECN min", min, "bottom")];
  const near = 0.1 * Math.max(top, max);
  return [line("ECN min", min, max - min < near && min > near ? "top" : "bottom"), line("ECN max", max, "bottom")];
}

function xoffOf(queue) {
  const feed = recordOf(DATA.feeds, queue);
  if (!feed) return { lines: [] };
  const { ingresses, lossless_ingresses: lossless, dynamic, xoff_bytes: least, xoff_sum_bytes: sum } = feed;
  if (!lossless) return { lines: [], why: "No XOFF: its data came in lossy." };
  const line = (name, bytes, textposition) => ({ name, bytes, textposition, yanchor: "bottom", tone: "text", dash: "dot" });
  const lines = [line(dynamic ? "Dynamic XOFF" : "XOFF", least, "start")];
  if (sum > least) lines.push(line(`${ingresses} ports' XOFF`, sum, "middle"));
  const why = [
    dynamic && `XOFF is the lowest that held at the peak of an ingress port, of ${ingresses} that fed it.`,
    lossless < ingresses && `Lossy at ${ingresses - lossless} of the ${ingresses} ports that fed it.`,
  ];
  return { lines, why: why.filter(Boolean).join(" ") };
}

// The series is of all a port's priorities, so it stands for one only if the others held little.
function thresholdsOf(port, peak) {
  const queues = [...(QUEUES.get(port) ?? [])].sort((a, b) => b.peak_queue_bytes - a.peak_queue_bytes);
  const [main, ...others] = queues;
  const none = (why) => ({ lines: [], remarks: [why] });
  if (!queues.some((queue) => queue.ecn_min_bytes != null || queue.xoff_bytes != null || recordOf(DATA.feeds, queue))) return none();
  if (others.reduce((sum, queue) => sum + queue.peak_queue_bytes, 0) > 0.1 * main.peak_queue_bytes) {
    return none("No thresholds: they apply to one priority, and this is the sum of several.");
  }
  if (DATA.scenario.switch.fabric === "scheduled") {
    return none("No thresholds: this fabric marks and pauses by its virtual output queues.");
  }
  const [ecn, xoff] = [ecnOf(main, peak), xoffOf(main)];
  const room = 2 * largest([peak, ...ecn.map((line) => line.bytes)]);
  const beyond = xoff.lines.filter((line) => line.bytes > room);
  const lines = [...ecn, ...xoff.lines.filter((line) => !beyond.includes(line))];
  const remarks = [
    lines.length > 0 && `Thresholds of ${PRIORITY} ${main.priority}.`,
    beyond.length > 0 && `Off the scale: ${beyond.map(labelOf).join(", ")}.`,
    xoff.why,
  ];
  return { lines, remarks };
}

const labelOf = ({ name, bytes }) => `${name} ${asSize(bytes)}`;

function thresholdLine(line) {
  const { bytes, textposition, yanchor, tone, dash } = line;
  return {
    type: "line",
    xref: "paper",
    x0: 0,
    x1: 1,
    y0: bytes / 1000,
    y1: bytes / 1000,
    line: { color: colour(tone), width: 1.3, dash },
    label: { text: labelOf(line), textposition, yanchor, font: { size: 11, color: colour(tone) } },
  };
}

function addEgress(parent, port) {
  const samples = SERIES.port.get(port);
  const { peak_queue_bytes: peak, drops, ecn_marks: marks } = PORTS.get(port);
  const { lines, remarks } = thresholdsOf(port, peak);
  const facts = `Peak ${asSize(peak)}, ${asNumber(drops)} dropped, ${asNumber(marks)} marked.`;
  const top = largest([peak, ...lines.map((line) => line.bytes)]);
  addFigure(parent, `Egress queue of ${port}`, [facts, ...remarks].filter(Boolean).join(" ") + eventKey(port), () => ({
    traces: [{
      ...steps(samples, (sample) => sample.queue / 1000),
      line: { shape: "vh", width: 1.3 },
      fill: "tozeroy",
      fillcolor: `${shade(0)}26`,
      hovertemplate: "%{y:,.1f} KB<extra></extra>",
    }],
    layout: {
      height: 270,
      hovermode: "x",
      xaxis: timeAxis(),
      yaxis: { title: { text: "Peak depth in interval (KB)" }, range: [0, (1.15 * top) / 1000] },
      shapes: [...lines.map(thresholdLine), ...eventMarks(port)],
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
  if (first && DATA.feeds?.some((feed) => feed.lossless_ingresses)) section.append(note(THRESHOLDS));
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
  const hasQueued = TABLES.ports.some((port) => port.peak_queue_bytes);
  if (!first) section.append(note(hasQueued ? "The results hold no queue over time." : "No egress queue formed."));
  else if (missed.length) {
    const names = missed.slice(0, 4).map((port) => port.port).join(", ");
    section.append(note(`Ports that dropped but were not sampled can be named in measure.ports: ${names}.`));
  }
}

showQueues(document.getElementById("queues"));
