// The heat map: operators, opening to mode × dtype, then to cases.

// What precedes a test's class: its file, or its package.
const TEST_FOLDERS = /^[^:]*(\.py::|\.(?=[^:]*::))/;
const NARROW_SCREEN = matchMedia("(max-width: 860px)");

function isDense(data) {
  return data.cells.length > 5 || NARROW_SCREEN.matches;
}

// `page` holds the data, the view, the pair's kinds, how many rows to show, and `go`, which changes the view.
function heatTable(page, groups, rows) {
  const { data, view } = page;
  const dense = isDense(data);
  const worst = (group) => group.changes.get(group.harm) ?? 0;
  groups.sort((a, b) => a.harm - b.harm || worst(b) - worst(a) || b.troubled - a.troubled || (data.ops[a.key] < data.ops[b.key] ? -1 : 1));
  const isOpen = (group) => data.ops[group.key] === view.op;
  const shown = groups.filter((group, index) => index < page.shown.ops || isOpen(group));
  const headings = data.cells.map((cell, index) =>
    el(`th.cell${index === view.from || index === view.to ? ".compared" : ""}`, { scope: "col", title: cell.name },
      el("div", null, cellNumber(index), el("span.name", null, cell.name)),
    ),
  );
  return el(`table.heat${dense ? ".dense" : ""}`, { style: `--cells:${data.cells.length}` },
    el("thead", null, el("tr", null,
      el("th", { scope: "col" }, "Operator"),
      headings,
      el("th", { scope: "col" }, "Change ", el("span.nowrap", null, `${view.from + 1} → ${view.to + 1}`)),
    )),
    el("tbody", null,
      shown.map((group) => [
        opRow(page, group, dense),
        ...(isOpen(group) ? openOp(page, rows.filter((row) => data.op[row] === group.key)) : []),
      ]),
      moreRow(page, "ops", groups.length - shown.length, "operator"),
    ),
  );
}

function toggleRow(kind, key, label, open, onclick, tiles, changes) {
  return el(`tr.${kind}`, { onclick },
    el("th", { scope: "row" },
      el("button.toggle", { type: "button", "aria-expanded": open, "data-key": `${kind} ${key}` }, el("span", null, breakable(label))),
    ),
    tiles.map((tile) => el("td", null, tile)),
    el("td", null, changes),
  );
}

function opRow({ data, view, go }, group, dense) {
  const op = data.ops[group.key];
  const toggle = () => go({ op: op === view.op ? "" : op, slot: "", case: "" });
  const tiles = data.cells.map(({ broken }, cell) => (broken ? brokenTile() : countsTile(data, group.counts(cell), dense)));
  return toggleRow("op", group.key, op, op === view.op, toggle, tiles, kindLabels(data, group.changes));
}

function wideRow(data, content) {
  return el("tr", null, el("td", { colspan: data.cells.length + 2 }, content));
}

function moreRow(page, what, hidden, noun) {
  const onclick = () => page.showMore(what);
  const label = `Show more (${plural(hidden, noun)} left)`;
  const button = el("button.action", { type: "button", onclick, "data-key": `more ${what}` }, label);
  return hidden > 0 && wideRow(page.data, el("div.more", null, button));
}

function openOp(page, rows) {
  const { data, view, kinds } = page;
  const slots = groupRows(data, rows, data.slot, data.slots.length, kinds);
  const chosen = slots.find((group) => data.slots[group.key].join("/") === view.slot);
  const sorted = worstRowsFirst(data, chosen ? rows.filter((row) => data.slot[row] === chosen.key) : rows, kinds);
  const shown = sorted.filter((row, index) => index < page.shown.cases || data.ids[row] === view.case);
  const hasModes = slots.some((group) => data.slots[group.key][0] !== data.testMode);
  return [
    hasModes && wideRow(data, slotGrid(page, slots, chosen)),
    ...shown.flatMap((row) => caseRows(page, row)),
    moreRow(page, "cases", sorted.length - shown.length, "case"),
  ];
}

function slotGrid({ data, view, go }, slots, chosen) {
  const byName = new Map(slots.map((group) => [data.slots[group.key].join("/"), group]));
  const [modes, dtypes] = [0, 1].map((part) => [...new Set(slots.map((group) => data.slots[group.key][part]))]);
  const cells = [...new Set([view.from, view.to])];
  const button = (name) => {
    const group = byName.get(name);
    if (!group) return "";
    const tiles = cells.map((cell) => countsTile(data, group.counts(cell), true));
    const attributes = {
      type: "button",
      "aria-pressed": group === chosen,
      "aria-label": `${name}: ${tiles.map((tile) => tile.title).join(", then ")}`,
      "data-key": `slot ${name}`,
      onclick: () => go({ slot: group === chosen ? "" : name, case: "" }),
    };
    return el("button", attributes, tiles);
  };
  const which = cells.map((cell) => `cell ${cell + 1}`).join(" beside ");
  return el("div.panel", null,
    el("p.quiet", null, `Mode × dtype, ${which}. Pick one to list its cases.`),
    el("div.scroll", null, el("table.slots", null,
      el("thead", null, el("tr", null, el("td"), dtypes.map((dtype) => el("th", { scope: "col" }, dtype)))),
      el("tbody", null, modes.map((mode) =>
        el("tr", null, el("th", { scope: "row" }, mode), dtypes.map((dtype) => el("td", null, button(`${mode}/${dtype}`)))),
      )),
    )),
  );
}

function caseRows({ data, view, kinds, go }, row) {
  const id = data.ids[row];
  const open = id === view.case;
  const short = id.startsWith(`${view.op}/`) ? id.slice(view.op.length + 1) : id.replace(TEST_FOLDERS, "");
  const label = short.length > 160 ? `${short.slice(0, 160)}…` : short;
  const tiles = data.cells.map((cell) => statusTile(data.statuses[cell.status[row]], isDense(data)));
  const change = kinds[row] ? kindLabel(data, kinds[row]) : "";
  return [
    toggleRow("case", row, label, open, () => go({ case: open ? "" : id }), tiles, change),
    open && wideRow(data, casePanel(data, row, view)),
  ];
}

