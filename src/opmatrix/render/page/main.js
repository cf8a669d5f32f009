// Keeps the view, the address, the form and the table in step.

const FILTERS = ["q", "status", "mode", "dtype", "changed"];
const FIRST_CASES = 12;
// Drawing is most of what a filter costs, so more cells mean fewer rows at first.
const FIRST_TILES = 300;
const byId = (id) => document.getElementById(id);
const form = byId("filters");

function readAddress(data) {
  const address = new URLSearchParams(location.hash.slice(1));
  const view = Object.fromEntries([...FILTERS, "op", "slot", "case"].map((name) => [name, address.get(name) ?? ""]));
  for (const [name, fallback] of [["from", data.baseline], ["to", data.candidate]]) {
    const index = data.cells.findIndex((cell) => cell.name === address.get(name));
    view[name] = index < 0 ? fallback : index;
  }
  // An address from another report may name what this one lacks, and must not filter unseen.
  for (const name of ["status", "mode", "dtype"]) {
    if (![...form[name].options].some((option) => option.value === view[name])) view[name] = "";
  }
  const row = view.case ? data.ids.indexOf(view.case) : -1;
  if (row >= 0) view.op = data.ops[data.op[row]];
  return view;
}

function addressOf(data, view) {
  const isDefault = view.from === data.baseline && view.to === data.candidate;
  const [from, to] = [view.from, view.to].map((index) => (isDefault ? "" : data.cells[index].name));
  return `#${new URLSearchParams(Object.entries({ ...view, from, to }).filter(([, value]) => value))}`;
}

function fillControls(data) {
  for (const name of ["from", "to"]) {
    form[name].append(...data.cells.map((cell, index) => new Option(`${index + 1}  ${cell.name}`, index)));
  }
  const statuses = data.statuses.slice(1);
  form.status.append(new Option("wrong or missing", "trouble"), ...statuses.map((status) => new Option(status)));
  ["mode", "dtype"].forEach((name, part) => {
    const values = new Set(data.slots.map((slot) => slot[part]).filter(Boolean));
    form[name].append(...[...values].map((value) => new Option(value, value)));
  });
  byId("legend").append(...[...statuses, "absent"].map(statusLabel));
}

function pairSummary(data, groups, { note, statusesOnly }) {
  const changes = new Map();
  for (const group of groups) {
    for (const [code, count] of group.changes) changes.set(code, (changes.get(code) ?? 0) + count);
  }
  const limits = statusesOnly && "Statuses only: drift, speed and waivers are judged for adjacent cells and the verdict's pair.";
  const words = [note || (!changes.size && "No change between these two among the cases shown."), limits];
  return [...kindLabels(data, changes), words.filter(Boolean).join(" ")];
}

function draw(page) {
  const { data, view } = page;
  const pair = comparePair(data, view.from, view.to);
  page.kinds = pair.kinds;
  const rows = matchingRows(data, view, pair.kinds);
  const groups = groupRows(data, rows, data.op, data.ops.length, pair.kinds);

  for (const name of ["from", "to", "q", "status", "mode", "dtype"]) {
    if (form[name].value !== String(view[name])) form[name].value = view[name];
  }
  form.changed.checked = Boolean(view.changed);
  byId("clear").hidden = !FILTERS.some((name) => view[name]);
  const share = rows.length < data.ids.length ? `${number(rows.length)} of ` : "";
  byId("tally").textContent = `${share}${plural(data.ids.length, "case")} in ${plural(groups.length, "operator")}`;
  byId("pair-summary").replaceChildren(...pairSummary(data, groups, pair));

  // The table is rebuilt, so the keyboard's place in it is carried over.
  const focused = document.activeElement?.dataset.key;
  byId("heat").replaceChildren(rows.length ? heatTable(page, groups, rows) : el("p.empty", null, "No case matches."));
  if (focused) byKey(focused)?.focus({ preventScroll: true });
  fitTable();
}

// Headings cannot stick to the window from inside a scrolling box, so it scrolls only where it must.
function fitTable() {
  const heat = byId("heat");
  heat.classList.toggle("scroll", heat.scrollWidth > heat.clientWidth);
}

function byKey(key) {
  return document.querySelector(`[data-key="${CSS.escape(key)}"]`);
}

function moveFocus(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const toggles = [...document.querySelectorAll(".toggle")];
  if (step && toggles.includes(event.target)) {
    event.preventDefault();
    toggles[toggles.indexOf(event.target) + step]?.focus();
  } else if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    form.q.focus();
  }
}

function start(data) {
  fillControls(data);
  const page = { data, shown: { ops: Math.min(50, Math.max(12, FIRST_TILES / data.cells.length)), cases: FIRST_CASES } };
  page.go = (changes) => {
    const anchor = document.activeElement?.dataset.key;
    const top = anchor && byKey(anchor).getBoundingClientRect().top;
    page.view = { ...page.view, ...changes };
    if ("op" in changes || "slot" in changes) page.shown.cases = FIRST_CASES;
    history.replaceState(null, "", addressOf(data, page.view));
    draw(page);
    // Closing one operator to open another must not move the row that was clicked.
    if (anchor && byKey(anchor)) scrollBy(0, byKey(anchor).getBoundingClientRect().top - top);
  };
  page.showMore = (what) => {
    page.shown[what] = Math.max(50, page.shown[what] * 3);
    draw(page);
  };
  const follow = () => {
    page.view = readAddress(data);
    draw(page);
    const opened = [...document.querySelectorAll(".toggle[aria-expanded=true]")].at(-1);
    opened?.focus({ preventScroll: true });
    if (opened) opened.scrollIntoView({ block: "center" });
    else if (location.hash.includes("=")) byId("matrix").scrollIntoView();
  };

  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) => {
    const isCell = target.name === "from" || target.name === "to";
    const value = target.type === "checkbox" ? (target.checked ? "1" : "") : target.value;
    page.go({ [target.name]: isCell ? Number(value) : value });
  };
  byId("clear").onclick = () => {
    page.go(Object.fromEntries(FILTERS.map((name) => [name, ""])));
    form.q.focus({ preventScroll: true });
  };
  // The address holds the view, so these links scroll without replacing it.
  for (const link of document.querySelectorAll("nav a")) {
    link.onclick = (event) => {
      event.preventDefault();
      const section = document.querySelector(link.hash);
      section.scrollIntoView();
      section.focus({ preventScroll: true });
    };
  }
  byId("findings").onclick = ({ target }) => {
    if (target.closest("a")?.href === location.href) follow();
  };
  addEventListener("hashchange", follow);
  addEventListener("keydown", moveFocus);
  addEventListener("resize", fitTable);
  NARROW_SCREEN.onchange = () => draw(page);
  follow();
  byId("matrix").setAttribute("aria-busy", "false");
  performance.mark("interactive");
}

loadData().then(start, (error) => {
  byId("tally").textContent = `This browser could not unpack the results (${error.message}). matrix.csv holds them too.`;
});
