// The tables of counters, to sort and to filter.

const FIRST_ROWS = 15;
const counters = { table: "ports", key: null, descending: true, rows: FIRST_ROWS };
const counterFilter = element("input", { type: "search", placeholder: "Filter by name" });
const counterTabs = Object.keys(TABLES).filter((name) => TABLES[name].length).map((table) => {
  const onclick = () => showCounters({ table, key: null, rows: FIRST_ROWS });
  return element("button", { onclick, value: table }, table[0].toUpperCase() + table.slice(1));
});
const counterTable = element("div", { className: "scroll counters" });
const counterFooter = element("div", { className: "controls" });

function asCell(value) {
  if (value == null) return "-";
  if (typeof value === "number") return asNumber(value);
  if (Array.isArray(value)) return value.join(" ");
  if (typeof value !== "object") return String(value);
  return Object.entries(value).map(([cause, count]) => `${asNumber(count)} ${cause}`).join(", ");
}

// What was not measured comes last, either way.
function sortedBy(rows, key, descending) {
  const order = (a, b) => (typeof a === "number" ? a - b : byName(asCell(a), asCell(b)));
  const sign = descending ? -1 : 1;
  return [...rows].sort(({ [key]: a }, { [key]: b }) =>
    a == null || b == null ? (a == null) - (b == null) : sign * order(a, b),
  );
}

function showCounters(changes) {
  const { table, key, descending, rows: most } = Object.assign(counters, changes);
  const { columns, length, total } = DATA.tables[table];
  const isBlank = (name) => columns[name].length === 1 && !TABLES[table].some((row) => row[name] && asCell(row[name]));
  const keys = Object.keys(columns).filter((name, n) => !n || name === "drops" || !isBlank(name));
  const wanted = counterFilter.value.trim().toLowerCase();
  const isWanted = (value) => value && typeof value !== "number" && asCell(value).toLowerCase().includes(wanted);
  let rows = wanted ? TABLES[table].filter((row) => Object.values(row).some(isWanted)) : TABLES[table];
  if (key) rows = sortedBy(rows, key, descending);

  const heading = (name) => {
    const onclick = () => showCounters({ key: name, descending: name !== key || !descending });
    const ariaSort = name !== key ? "none" : descending ? "descending" : "ascending";
    return element("th", { ariaSort }, element("button", { onclick }, name.replaceAll("_", "_\u200b")));
  };
  const cell = (row, name) => {
    const className = name === "drops" && row[name] ? "bad" : row[name] ? "" : "plain";
    return element("td", { className }, asCell(row[name]));
  };
  const body = rows.slice(0, most).map((row) => element("tr", {}, ...keys.map((name) => cell(row, name))));
  const head = element("thead", {}, element("tr", {}, ...keys.map(heading)));
  counterTable.replaceChildren(element("table", { className: "figures" }, head, element("tbody", {}, ...body)));
  counterTabs.forEach((tab) => (tab.ariaPressed = tab.value === table));

  const blank = Object.keys(columns).filter((name) => !keys.includes(name));
  const nulls = blank.filter((name) => columns[name][0] == null);
  const zeros = blank.filter((name) => !nulls.includes(name));
  const remarks = [
    `${asNumber(body.length)} of ${asNumber(rows.length)}.`,
    length < total && `The page holds ${asNumber(length)} of ${asNumber(total)}, and 'testbed report --csv' gives all.`,
    zeros.length && `Zero throughout: ${zeros.join(", ")}.`,
    nulls.length && `Not measured or not set: ${nulls.join(", ")}.`,
  ];
  const more = element("button", { onclick: () => showCounters({ rows: 4 * most }) }, "Show more");
  counterFooter.replaceChildren(body.length < rows.length ? more : "", note(remarks.filter(Boolean).join(" ")));
}

function showCountersOf(port) {
  counterFilter.value = port;
  showCounters({ table: HOSTS.has(nodeOf(port)) || !QUEUES.has(port) ? "ports" : "queues", key: null });
  document.getElementById("counters").scrollIntoView();
}

counterFilter.oninput = () => showCounters({ rows: FIRST_ROWS });
document.getElementById("counters").append(
  element("div", { className: "controls" }, ...counterTabs, counterFilter),
  counterTable,
  counterFooter,
);
showCounters({});
