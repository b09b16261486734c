// Asks the server for one view after another while the page is visible, and says how the stream is.

import { byId, each, get, html, number, onKeys, post, sleep, write, writePath } from "./common.js";
import { drawPanels, summary } from "./panels.js";

const PERIOD_MS = 66;
const RETRY_MS = 500;
const SILENT_MS = 2500; // for an answer, before the run counts as not responding
const GONE_MS = 6000; // of failures, before it counts as gone
const STEADY_MS = 400; // for which live advice must hold before it is given

// Each state's tone and, where the frame's own advice is not wanted, its notice.
const STATES = {
  starting: ["warn", () => "Waiting for the first frame."],
  waiting: [
    "warn",
    ({ wait_for }) =>
      `Waiting for ${wait_for === 1 ? "a subscriber" : `${wait_for} subscribers`}, as --wait-for asks.`,
  ],
  running: ["good"],
  playing: ["good"],
  paused: ["calm"],
  finished: ["calm"],
  stalled: ["warn", () => "depthmark is running, but no frames are coming."],
  reconnecting: ["bad", ({ status }) => `The camera is lost: ${status.reason}. Reconnecting.`],
  stopped: ["", () => "depthmark was stopped. A new run prints a new address."],
  failed: ["bad", ({ status }) => `depthmark failed: ${status.reason}`],
  closed: ["", () => "The stream has finished. A new run prints a new address."],
  "not responding": ["warn", () => "depthmark does not answer. It may be suspended."],
  disconnected: ["bad", () => "The connection is lost. Trying again."],
  gone: [
    "bad",
    () => "depthmark vanished without a word: it was killed, or the connection is still down.",
  ],
};

let view = {};
let panels = null;
let given = {};
let candidate = {};

function advise(advice, atOnce) {
  if (advice.kind !== candidate.kind) candidate = { kind: advice.kind, since: performance.now() };
  if (!atOnce && advice.kind !== given.kind && performance.now() - candidate.since < STEADY_MS)
    return;
  given = advice;
  byId("advice").dataset.tone = advice.tone;
  write(byId("advice"), advice.text);
}

function drawState(state) {
  const [tone, words] = STATES[state];
  const notice = words?.(view);
  const flowing = state === "running" || state === "playing";
  document.body.dataset.state = state;
  document.body.classList.toggle("stale", Boolean(notice) && !panels?.problem);
  byId("state").dataset.tone = tone;
  write(byId("state"), state);
  if (notice && !(state === "starting" && panels)) advise({ tone, text: notice }, true);
  else advise(summary(panels), state !== "running" || !given.kind);
  drawFigures(flowing, !notice);
  drawControls(state, view.controls);
}

// Figures that are no longer true are taken away.
function drawFigures(flowing, current) {
  const { status = {}, budget_ms } = view;
  const { work_ms, latency_ms, over_budget } = (current && panels) || {};
  write(byId("rate"), number((flowing && status.fps) || null, status.fps < 1 ? 2 : 1, " Hz"));
  write(byId("latency"), number(latency_ms, 1, " ms"));
  write(byId("dropped"), status.dropped ?? "–");
  write(byId("budget"), number(work_ms, 1, budget_ms ? ` / ${number(budget_ms, 1)} ms` : " ms"));
  byId("budget").classList.toggle(
    "over",
    Boolean(over_budget) || work_ms > (budget_ms ?? Infinity),
  );
  byId("figures").classList.toggle("replay", Boolean(status.replay));
}

function drawControls(state, controls) {
  byId("controls").hidden = !controls;
  if (!controls) return;
  const going = ["starting", "playing", "paused"].includes(state);
  const there = going || state === "finished";
  byId("back").disabled = !there || !controls.earlier;
  byId("step").disabled = !there || !(going || controls.behind);
  byId("play").disabled = !going;
  write(byId("play"), controls.paused || !going ? "Play" : "Pause");

  const count = controls.problem_count;
  byId("problems").hidden = !count;
  write(
    byId("problems").firstChild,
    `${count} ${count === 1 ? "file" : "files"} could not be read`,
  );
  each(byId("problems").lastChild, controls.problems, () => html("li"), write);
}

function drawPosition() {
  const { source = "", file, frame } = panels ?? {};
  const parts = [file?.join(" of "), frame != null && (frame || !file) && `frame ${frame}`];
  writePath(byId("source"), source);
  write(byId("position"), parts.filter(Boolean).join(" · "));
}

// The request stays open through a silence, so that a run which is resumed answers it.
async function nextView() {
  const silence = setTimeout(() => drawState("not responding"), SILENT_MS);
  try {
    return await get("view.json", { has: view.serial });
  } catch {
    return null;
  } finally {
    clearTimeout(silence);
  }
}

function lostState(lostMs) {
  if (["closed", "stopped", "failed"].includes(view.state)) return view.state;
  return lostMs < GONE_MS ? "disconnected" : "gone";
}

const steer = (action) => post("steer", { action }).catch(() => {}); // the state will say why
byId("back").onclick = () => steer("back");
byId("step").onclick = () => steer("step");
byId("play").onclick = () => steer(view.controls.paused ? "play" : "pause");
const press = (id) => () => view.controls && byId(id).click();
onKeys({ " ": press("play"), ArrowLeft: press("back"), ArrowRight: press("step") });

for (let lostAt = null; ;) {
  await new Promise(requestAnimationFrame); // which never comes while the page is hidden
  const [answer] = await Promise.all([nextView(), sleep(lostAt ? RETRY_MS : PERIOD_MS)]);
  lostAt = answer ? null : (lostAt ?? performance.now());
  view = answer ?? view;
  if (answer && "panels" in answer) {
    panels = answer.panels;
    drawPanels(panels);
    drawPosition();
  }
  drawState(answer ? view.state : lostState(performance.now() - lostAt));
}
