// The results, unpacked, and the questions that the page asks of them. Nothing here draws.

async function inflate(name) {
  const text = document.getElementById(`data-${name}`).textContent;
  // The built-in decoder is several times faster, and older browsers lack it.
  const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate")));
}

async function loadData() {
  const [data, buffer, causes] = await Promise.all([
    inflate("index").then((block) => block.json()),
    inflate("arrays").then((block) => block.arrayBuffer()),
    inflate("causes").then((block) => block.json()),
  ]);
  const types = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array };
  const unpack = (holder, names) => {
    for (const name of names) {
      const [offset, width] = holder[name];
      holder[name] = new types[width](buffer, offset, data.ids.length);
    }
  };
  unpack(data, ["op", "slot", "varying"]);
  unpack(data.pairs, Object.keys(data.pairs));
  for (const cell of data.cells) unpack(cell, ["status", "inputs", "error", "message", "trait"]);
  data.causes = causes.texts;
  data.cut = new Set(causes.cut);
  data.wholeMessage = async (number) => {
    const block = await inflate(`messages-${Math.floor(number / causes.chunk)}`);
    return (await block.json())[number % causes.chunk];
  };
  data.lowerIds = data.ids.map((id) => id.toLowerCase());
  data.lowerCauses = data.causes.map((cause) => cause.toLowerCase());
  data.codes = Object.fromEntries(data.statuses.map((status, code) => [status, code]));
  data.rank = data.statuses.map((status) => data.worstFirst.indexOf(status));
  return data;
}

// A kind code for each row. The report's own pairs come ready; any other is judged by the same table of moves.
function comparePair(data, from, to) {
  const [before, after] = [data.cells[from], data.cells[to]];
  const kinds = new Uint8Array(data.ids.length);
  const uncompared = data.kinds.indexOf("uncompared");
  const broken = [before, after].find((cell) => cell.broken);
  if (from === to) return { kinds, note: "Pick two different cells to compare." };
  if (broken) return { kinds, note: `Not compared: ${broken.name} is broken.` };
  const sameDevice = before.device === after.device;
  const note = sameDevice ? "" : `Not compared: one cell ran on ${before.device} and the other on ${after.device}.`;
  const ready = data.pairs[`${from},${to}`];
  if (ready) return { kinds: ready, note };

  const isResult = data.statuses.map((status) => data.results.includes(status));
  for (let row = 0; row < kinds.length; row++) {
    const old = before.status[row], now = after.status[row];
    const otherInputs = before.inputs[row] && after.inputs[row] && before.inputs[row] !== after.inputs[row];
    if (isResult[old] && isResult[now] && (otherInputs || !sameDevice)) kinds[row] = uncompared;
    else if (!sameDevice) continue;
    else if (data.varying[row] && !old !== !now) kinds[row] = uncompared;
    else kinds[row] = data.moves[old][now];
  }
  return { kinds, note, statusesOnly: sameDevice };
}

function kindOf(data, code) {
  return data.kinds[code % data.waived];
}

// Smaller is worse. Waived changes follow the others, and unchanged rows come last.
function harmOf(data, code) {
  return code && kindOf(data, code) !== "uncompared" ? code : 256;
}

const TROUBLE = ["crash", "timeout", "error", "fail", "flaky", "missing"];

function matchingRows(data, view, kinds) {
  const wanted = new Uint8Array(data.statuses.length);
  for (const status of view.status === "trouble" ? TROUBLE : [view.status]) wanted[data.codes[status]] = 1;
  const slots = data.slots.map(([mode, dtype]) => (!view.mode || mode === view.mode) && (!view.dtype || dtype === view.dtype));
  const isChange = Array.from({ length: 256 }, (_, code) => harmOf(data, code) < 256);

  let rows = new Uint32Array(data.ids.length);
  let count = 0;
  for (let row = 0; row < rows.length; row++) {
    if (slots[data.slot[row]] && (!view.changed || isChange[kinds[row]])) rows[count++] = row;
  }
  rows = rows.subarray(0, count);
  if (view.status) rows = keep(rows, inAnyCell(data, "status", wanted));
  for (const word of view.q.toLowerCase().split(/\s+/).filter(Boolean)) rows = keep(rows, mentions(data, rows, word));
  return rows;
}

function mentions(data, rows, word) {
  const causes = new Uint8Array(data.causes.length);
  for (let i = 0; i < causes.length; i++) causes[i] = data.lowerCauses[i].includes(word);
  const found = inAnyCell(data, "message", causes);
  const ops = data.ops.map((op) => op.toLowerCase().includes(word));
  for (let i = 0; i < rows.length; i++) {
    const row = rows[i];
    found[row] ||= ops[data.op[row]] || data.lowerIds[row].includes(word);
  }
  return found;
}

function inAnyCell(data, array, wanted) {
  const found = new Uint8Array(data.ids.length);
  if (!wanted.includes(1)) return found;
  for (const cell of data.cells) {
    const values = cell[array];
    for (let row = 0; row < found.length; row++) found[row] |= wanted[values[row]];
  }
  return found;
}

// In place, and in a plain loop: a typed array's own `filter` is several times slower.
function keep(rows, found) {
  let count = 0;
  for (let i = 0; i < rows.length; i++) if (found[rows[i]]) rows[count++] = rows[i];
  return rows.subarray(0, count);
}

// Splits rows by `keys[row]`, and counts each group's statuses per cell and its changes.
function groupRows(data, rows, keys, size, kinds) {
  const width = data.statuses.length;
  const totals = data.cells.map(({ status }) => {
    const counts = new Uint32Array(size * width);
    for (let i = 0; i < rows.length; i++) counts[keys[rows[i]] * width + status[rows[i]]]++;
    return counts;
  });
  const groups = new Array(size);
  for (let i = 0; i < rows.length; i++) {
    const key = keys[rows[i]], code = kinds[rows[i]];
    const group = (groups[key] ??= { key, changes: new Map(), harm: 256 });
    if (code) {
      group.changes.set(code, (group.changes.get(code) ?? 0) + 1);
      group.harm = Math.min(group.harm, harmOf(data, code));
    }
  }
  const trouble = TROUBLE.map((status) => data.codes[status]);
  return groups.filter(Boolean).map((group) => {
    const start = group.key * width;
    group.counts = (cell) => totals[cell].subarray(start, start + width);
    group.troubled = totals.some((counts) => trouble.some((code) => counts[start + code]));
    return group;
  });
}

// Changed cases first, then by their worst status in any cell.
function worstRowsFirst(data, rows, kinds) {
  const keys = new Uint16Array(data.ids.length);
  for (const row of rows) keys[row] = harmOf(data, kinds[row]) * 16 + 15;
  for (const { status } of data.cells) {
    for (let i = 0; i < rows.length; i++) {
      const row = rows[i];
      keys[row] = Math.min(keys[row], (keys[row] & ~15) + data.rank[status[row]]);
    }
  }
  return Array.from(rows).sort((a, b) => keys[a] - keys[b]);
}

