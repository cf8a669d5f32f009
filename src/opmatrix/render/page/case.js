// One case, cell by cell.

function casePanel(data, row, view) {
  const inTrouble = (index) => TROUBLE.includes(data.statuses[data.cells[index].status[row]]);
  const compared = (index) => index === view.from || index === view.to;
  const cells = data.cells
    .map((_, index) => index)
    .filter((index) => compared(index) || inTrouble(index) || data.cells.length <= 4)
    .sort((a, b) => data.cells.length > 4 && compared(b) - compared(a));
  return el("div.panel", { id: "case" },
    el("code", null, el("b", null, data.ids[row])),
    cells.map((index) => cellResult(data, row, index)),
  );
}

function cellResult(data, row, index) {
  const cell = data.cells[index];
  const status = data.statuses[cell.status[row]];
  const extras = cell.extras[row] ?? { attempts: [] };
  const [reference, kernels] = cell.traits[cell.trait[row]];
  const isSuiteCase = data.slots[data.slot[row]][0] !== data.testMode;
  const wasChecked = cell.error[row] > 0 || (isSuiteCase && ["pass", "fallback"].includes(status));
  const facts = [
    ["Error", wasChecked && errorGauge(cell.error[row])],
    ["Reference", reference],
    ["Kernels", kernels.length && el("code", null, kernels.join(", "))],
    ["Time", extras.seconds && `${(extras.seconds * 1e6).toLocaleString("en", { maximumSignificantDigits: 3 })} µs a call, at best`],
    ["Attempts", extras.attempts.length && el("ol", null, extras.attempts.map((each) => attemptItem(data, each)))],
    ["Note", extras.unconfirmed && "This result was not repeated in a fresh process."],
    ["Reproduce", isSuiteCase && status !== "absent" && reproCommand(data.ids[row], cell.name)],
  ].filter(([, value]) => value);
  const message = cell.message[row];
  return el("div.result", null,
    el("div.what", null, cellNumber(index), el("b", null, cell.name), statusLabel(status)),
    message > 0 && messageBox(data, message),
    data.cut.has(message) && el("p.quiet", null, "Cut short to keep this page small. junit.xml has the whole message."),
    facts.length > 0 && el("dl", null, facts.map(([name, value]) => [el("dt", null, name), el("dd", null, value)])),
  );
}

function messageBox(data, message) {
  const box = el("pre", { tabindex: 0 }, data.causes[message]);
  data.wholeMessage(message).then((text) => box.replaceChildren(text));
  return box;
}

function attemptItem(data, [status, message]) {
  return el("li", null, statusLabel(status), " ", el("code", null, data.causes[message]));
}

// The code is explained where it is made, in payload.py.
function errorGauge(code) {
  const times = (10 ** ((code - 100) / 100)).toPrecision(2);
  const text =
    code === 0 ? "none"
    : code <= 100 ? `within ${code}% of the tolerance`
    : code === 65535 ? "beyond any tolerance"
    : `about ${times < 1e6 ? number(times) : times} times the tolerance`;
  const bar = el("i", { style: `width:${Math.min(code, 100)}%` });
  return el("span", null, el(`span.gauge.s-${code > 100 ? "fail" : "pass"}`, null, bar), text);
}

function shellQuote(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}

function reproCommand(id, cellName) {
  const command = el("code.repro", null, `opmatrix repro ${shellQuote(id)} --cell ${shellQuote(cellName)}`);
  const copy = async ({ target }) => {
    // Selected first: where there is no clipboard to write to, the user can still copy it.
    getSelection().selectAllChildren(command);
    await navigator.clipboard?.writeText(command.textContent);
    target.textContent = navigator.clipboard ? "Copied" : "Selected";
  };
  return el("span", null, command, el("button.action", { type: "button", onclick: copy }, "Copy"));
}

