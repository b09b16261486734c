// The review's course: which scan is open, what is asked of the server, and what is said of it.

import { Refusal, byId, get, onKeys, post, sleep, write, writePath } from "./common.js";
import { Editor } from "./editor.js";
import { drawQueue } from "./queue.js";

const POLL_MS = 1000;
const HEAD_START_MS = 1500; // for ranking the scans, before the first is opened

let scan = null;
let queue = null;
let failure = null; // of the last request
let failures = 0;
let connected = true;
let pending = 0;
let line = Promise.resolve();

const editor = new Editor({
  probe: (place) => get("probe", { scan: scan.scan, ...place }),
  change: (what) => inTurn(() => change(what)),
});

// Requests go one after another. One that was meant for a scan which has since been left is dropped,
// so that a second press of Enter cannot accept a scan unseen. So are those behind one that fails.
function inTurn(work, anyScan = false) {
  const [meant, failuresBefore] = [scan?.scan, failures];
  pending++;
  draw();
  line = line.then(async () => {
    try {
      if (failures === failuresBefore && (anyScan || meant === scan?.scan)) {
        await work();
        failure = null;
      }
    } catch (error) {
      failures++;
      connected = error instanceof Refusal;
      failure = connected ? error.message : "depthmark did not answer";
      editor.revert();
    }
    pending--;
    draw();
  });
  return line;
}

function show(whole) {
  scan = whole;
  history.replaceState(null, "", `#${scan.scan}`);
  editor.open(scan);
}

async function refreshQueue() {
  queue = await get("queue", { scan: scan?.scan, text: byId("filter").value });
  connected = true;
}

async function open(number) {
  if (number != null) show(await get("scan", { scan: number }));
  await refreshQueue();
}

async function change(what) {
  const answer = await post("change", { scan: scan.scan, ...what });
  if (answer.scene) show(answer);
  else editor.update((scan = { ...scan, ...answer }));
}

async function decide(action) {
  await change({ action, face: editor.face });
  if (action === "keep") return editor.showFace(editor.face + 1);
  await refreshQueue();
  await open(queue.next);
}

async function undo() {
  show(await post("undo"));
  await refreshQueue();
}

const neighbour = (step) =>
  queue?.rows[queue.rows.findIndex((row) => row.scan === scan?.scan) + step]?.scan;
const leastCertain = () =>
  queue.rows.find((row) => row.status === "waiting")?.scan ?? queue.next ?? queue.rows[0]?.scan;
const lastFace = () => editor.face >= (scan?.faces?.length ?? 0) - 1;

function notice() {
  if (!connected && failure)
    return [
      "bad",
      "The connection is lost. The last change may not be saved; those before it are.",
    ];
  if (!connected) return ["bad", "The connection is lost. Every change so far is saved."];
  if (failure) return ["bad", `That was not done: ${failure}.`];
  if (!scan) return ["", "Reading the first scans."];
  if (scan.problem) return ["bad", `This cannot be reviewed: ${scan.problem}.`];
  if (scan.warning) return ["warn", scan.warning];
  if (queue && !queue.reading && !queue.counts.waiting)
    return ["good", `Every scan is reviewed. The labels are in ${queue.labels}`];
  if (scan.status === "rejected")
    return [
      "warn",
      "This scan is rejected, so its labels are not used. Accept it to take that back.",
    ];
  if (!scan.faces.length)
    return [
      "warn",
      "No face was found. Click the tip of the nose, press N to start at the nearest thing, or reject the scan.",
    ];
  if (scan.status === "accepted")
    return ["good", "This scan is accepted. Its points can still be changed."];
  return [
    "",
    "Drag each point that is wrong, or move the chosen one with the arrow keys. Then accept the scan.",
  ];
}

function saving() {
  if (!connected) return ["bad", "disconnected"];
  if (failure) return ["bad", "not saved"];
  return pending || !scan ? ["", "working"] : ["good", "saved"];
}

function draw() {
  const [tone, text] = notice();
  const [savedTone, saved] = saving();
  const editable = connected && Boolean(scan?.faces);
  byId("notice").dataset.tone = tone;
  write(byId("notice"), text);
  byId("saved").dataset.tone = savedTone;
  byId("saved").title = queue?.labels ?? "";
  write(byId("saved"), saved);
  writePath(byId("title"), scan?.title ?? "");
  document.body.classList.toggle("lost", !connected);
  byId("undo").disabled = !connected || !scan?.undo;
  byId("previous").disabled = !connected || neighbour(-1) == null;
  byId("next").disabled = !connected || neighbour(1) == null;
  byId("reject").disabled = !editable;
  byId("accept").disabled = !editable || !scan.faces.length;
  if (queue) drawQueue(queue, scan, (number) => inTurn(() => open(number), true));
}

byId("undo").onclick = () => inTurn(undo, true);
byId("previous").onclick = () => inTurn(() => open(neighbour(-1)), true);
byId("next").onclick = () => inTurn(() => open(neighbour(1)), true);
byId("reject").onclick = () => inTurn(() => decide("reject"));
byId("accept").onclick = () => {
  const face = editor.face;
  inTurn(() => face === editor.face && decide(lastFace() ? "accept" : "keep"));
};
byId("filter").oninput = () => inTurn(refreshQueue, true);
addEventListener("beforeunload", (event) => pending && event.preventDefault());

const press = (id) => (event) => event.repeat || byId(id).click();
const [previous, next] = ["previous", "next"].map(press);
onKeys({
  Enter: press("accept"),
  x: press("reject"),
  z: press("undo"),
  "Control+z": press("undo"),
});
onKeys({ k: previous, PageUp: previous, j: next, PageDown: next });

// The first scan is the one in the address, or the least certain of those that are soon read.
for (const startedAt = performance.now(); ; await sleep(scan ? POLL_MS : POLL_MS / 10)) {
  await new Promise(requestAnimationFrame); // which never comes while the page is hidden
  if (!pending) await refreshQueue().catch(() => (connected = false));
  const named = queue && /^#\d+$/.test(location.hash) ? location.hash.slice(1) : null;
  const ranked = queue && (!queue.reading || performance.now() - startedAt > HEAD_START_MS);
  const first = named ?? (ranked ? leastCertain() : null);
  if (connected && !scan && first != null) {
    history.replaceState(null, "", "#"); // in case it names none
    await inTurn(() => open(first), true);
  }
  draw();
}
