// Small pieces of the page. Strings only ever become text nodes and attribute values.

function el(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

const { format: number } = new Intl.NumberFormat("en");
const { format: compact } = new Intl.NumberFormat("en", { notation: "compact" });

function plural(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

// A long name wraps between its parts where it can.
function breakable(name) {
  return name.split(/(?<=[/_.])/).flatMap((part, index) => [index > 0 && el("wbr"), part]);
}

function statusLabel(status) {
  return el(`span.count.s-${status}`, null, status === "absent" ? "not planned" : status);
}

function statusTile(status, narrow) {
  const heat = TROUBLE.includes(status) ? ".hot" : "";
  const label = { role: "img", "aria-label": status, title: status };
  return el(`div.tile${narrow ? ".small.count" : ""}.s-${status}${heat}`, label, !narrow && statusLabel(status));
}

function brokenTile() {
  return el("div.tile.small.broken.s-missing", { title: "This cell could not be installed or started" }, "broken");
}

// Led by the status that matters most, and hotter as more of the cases are in trouble.
function countsTile(data, counts, narrow) {
  const order = [...TROUBLE, "fallback", "pass", "unsupported", "skipped"];
  const present = order.map((status) => [status, counts[data.codes[status]]]).filter(([, count]) => count);
  if (!present.length) return statusTile("absent", narrow);
  const sum = (entries) => entries.reduce((total, [, count]) => total + count, 0);
  const troubled = sum(present.filter(([status]) => TROUBLE.includes(status)));
  const heat = troubled * 4 >= sum(present) ? ".hot" : troubled ? ".warm" : "";
  const title = present.map(([status, count]) => `${number(count)} ${status}`).join(", ");
  const [[leading, leadingCount], ...others] = present;
  const label = { role: "img", "aria-label": title, title };
  // With room for one figure, it counts every case in trouble.
  if (narrow) return el(`div.tile.small.count.s-${leading}${heat}`, label, compact(troubled || leadingCount));
  return el(`div.tile.s-${leading}${heat}`, label,
    el("span.count", null, `${number(leadingCount)} ${leading}`),
    others.map(([status, count]) => el(`span.count.s-${status}`, null, number(count))),
  );
}

function kindLabel(data, code, count) {
  const kind = kindOf(data, code);
  const waived = code >= data.waived;
  const words = [count && number(count), waived && "waived", kind === "uncompared" ? "not compared" : kind];
  const text = words.filter(Boolean).join(" ");
  return el(`span.kind.k-${kind}${waived ? ".waived" : ""}`, { title: text }, text);
}

function kindLabels(data, changes) {
  return [...changes].sort(([a], [b]) => a - b).map(([code, count]) => kindLabel(data, code, count));
}

function cellNumber(index) {
  return el("span.number", null, index + 1);
}

