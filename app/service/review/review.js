// Shops' text only ever goes into textContent.
const $ = (id) => document.getElementById(id);
const make = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
const KEYS = "1234567890qwertyiopasdfghj"; // without U, which undoes
const done = [];
let pairs = [];
let grades = [];
let busy = false;

async function ask(method, path, { query, body } = {}) {
  const url = new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const headers = { "content-type": "application/json" };
  const answer = await fetch(url, { method, headers, body: JSON.stringify(body) });
  if (!answer.ok) throw new Error(JSON.stringify((await answer.json()).detail));
  return answer.json();
}

// One action at a time, so a second key press can't grade a pair that nobody has seen.
async function act(action) {
  if (busy) return;
  busy = true;
  $("notice").textContent = "";
  try {
    await action();
    if (!pairs.length) ({ pairs, grades } = await ask("GET", "v1/review"));
    if (!pairs.length) $("notice").textContent = "Nothing to review. Label more pairs, or serve with --catalog.";
  } catch (error) {
    $("notice").textContent = `That failed: ${error.message}`;
  }
  draw();
  busy = false;
}

async function grade(name) {
  const pair = pairs[0];
  const rater = $("rater").value.trim();
  if (!pair) return;
  if (!rater) {
    $("notice").textContent = "Enter your name first, so that raters' grades stay apart.";
    return $("rater").focus();
  }
  const { query, product_id, market, at_random } = pair;
  const key = { query, product_id, market, rater };
  await ask("POST", "v1/judgments", { body: { judgments: [{ ...key, grade: name, at_random }] } });
  const entry = { pair: pairs.shift(), key, name };
  done.push(entry);
  // Only now is the model's answer fetched, so it can't sway the rater.
  const { labels } = await ask("GET", "v1/labels", { query: { query, product_id } });
  entry.model = labels.find((label) => (label.market ?? "") === market)?.grade;
}

async function undo() {
  if (!done.length) return;
  await ask("DELETE", "v1/judgments", { query: done.at(-1).key });
  pairs.unshift(done.pop().pair);
}

function draw() {
  const [pair] = pairs;
  const last = done.at(-1);
  const share = (rows) => `${rows.filter((row) => row.name === row.model).length} of ${rows.length}`;
  const drawn = done.filter((row) => row.pair.at_random);
  $("agreement").textContent = last ? `The model agrees on ${share(done)}; in the random sample, ${share(drawn)}.` : "";
  $("last").textContent = last ? `Last, for “${last.pair.query}”: you said ${last.name}, the model ${last.model ?? "nothing"}.` : "";
  $("undo").disabled = !last;
  $("pair").hidden = !pair;
  $("grades").replaceChildren(...(pair ? grades : []).map(({ name, description }, n) => {
    const button = make("button");
    button.append(make("kbd", KEYS[n]), ` ${name}`, make("small", description));
    button.onclick = () => act(() => grade(name));
    return button;
  }));
  if (!pair) return;
  const { title, ...others } = pair.product;
  $("query").textContent = pair.query;
  $("drawn").textContent = pair.at_random ? "Random sample" : "Picked because the model is unsure";
  $("id").textContent = `${pair.product_id} ${pair.market}`;
  $("title").textContent = title;
  const filled = Object.entries(others).filter(([, text]) => text);
  $("fields").replaceChildren(...filled.flatMap(([name, text]) => [make("dt", name.replaceAll("_", " ")), make("dd", text)]));
}

$("rater").value = localStorage.rater ?? "";
$("rater").oninput = () => { localStorage.rater = $("rater").value; };
$("rater").onkeydown = (event) => { if (event.key === "Enter") $("rater").blur(); };
$("undo").onclick = () => act(undo);
document.onkeydown = (event) => {
  if (event.target === $("rater") || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const chosen = grades[KEYS.split("").indexOf(event.key.toLowerCase())];
  if (event.key.toLowerCase() === "u") act(undo);
  else if (chosen) { event.preventDefault(); act(() => grade(chosen.name)); }
};
act(() => {});
