// Draws one frame: the scene, the camera's range, a card for each face, and the gradient images.

import { byId, copyOf, each, html, number, set, spoken, svg, write } from "./common.js";
import { between, drawFigure, placed, underlay } from "./figure.js";

const UNSEEN_NAMED = 14;

const metres = (mm) => number(mm / 1000, 2, " m");
const toneOf = ({ kind }) => ({ good: "good", nobody: "", blind: "" })[kind] ?? "warn";
const sentence = ({ finding, remedy }) => `${finding} ${remedy}`.trim();

// The one line that says what to do.
export function summary(panels) {
  if (!panels) return { tone: "", text: "Waiting for the next frame." };
  const { problem, no_face, faces } = panels;
  if (problem) return { tone: "bad", text: `This file cannot be read. ${problem}` };
  if (faces.length < 2) {
    const advice = no_face ?? faces[0].advice;
    return { kind: advice.kind, tone: toneOf(advice), text: sentence(advice) };
  }
  const faulty = faces.filter((face) => face.advice.kind !== "good");
  if (!faulty.length)
    return { kind: "all good", tone: "good", text: `${faces.length} faces, all well placed.` };
  const [{ id, advice }] = faulty;
  return { kind: `${id} ${advice.kind}`, tone: "warn", text: `Face ${id}: ${sentence(advice)}` };
}

export function drawPanels(panels) {
  const { scene, faces = [], gradients = [], reach_mm, problem } = panels ?? {};
  byId("scene").hidden = !scene;
  byId("no-scene").hidden = Boolean(scene);
  byId("no-faces").hidden = byId("no-gradients").hidden = faces.length > 0;
  byId("faces").hidden = byId("gradients").hidden = !faces.length;
  byId("faces").dataset.count = faces.length;
  write(byId("no-scene"), problem ? "This file gave no frame." : "No frame yet.");
  write(byId("searched"), faces.length > 1 ? `of face ${faces[0].id}` : "");
  if (scene) drawScene(scene, faces);
  drawReach(reach_mm, faces);
  each(byId("faces"), faces, copyOf("face"), drawCard);
  each(byId("gradients"), gradients, copyOf("gradient"), drawGradient);
}

function drawScene(scene, faces) {
  const points = faces.flatMap((face) =>
    face.points.map(({ name, kind, in_scene }) => ({ name, kind, at: in_scene })),
  );
  drawFigure(byId("scene"), scene, points);
  underlay(byId("scene")).replaceChildren(...faces.map(headMarks));
}

function headMarks({ id, angles, axes: [origin, ...ends] }) {
  const axes = angles
    ? ends.map((end, i) => svg("line", { ...between(origin, end), class: "xyz"[i] }))
    : [];
  const above = origin.map((share) => Math.min(Math.max(share, 0.08), 0.96));
  return svg("g", { class: "face" }, ...axes, svg("text", { ...placed(above), dy: -10 }, `#${id}`));
}

function drawReach(reach_mm, faces) {
  const panel = byId("reach");
  panel.hidden = !reach_mm;
  if (!reach_mm) return;
  const [near, far] = reach_mm;
  const along = (mm) => `${Math.min(mm / (1.25 * far), 1) * 100}%`;
  write(
    panel.querySelector("small"),
    `This camera sees a face from about ${metres(near)} to ${metres(far)}`,
  );
  Object.assign(panel.querySelector(".span").style, {
    left: along(near),
    width: along(far - near),
  });
  each(
    panel.querySelector(".marks"),
    faces,
    () => html("b"),
    (mark, face) => {
      mark.style.left = along(face.distance_mm);
      write(mark, face.id);
    },
  );
}

function factsOf({ distance_mm, angles, confidence, error_mm, quality, points }) {
  const seen = points.filter((point) => point.kind === "measured");
  return [
    distance_mm != null && ["Distance", number(distance_mm, 0, " mm")],
    angles && ["Yaw, pitch, roll", angles.map((angle) => `${Math.round(angle) + 0}°`).join(" ")],
    ["Points seen", `${seen.length} of ${points.length}`],
    error_mm != null && ["Expected error", number(error_mm, 1, " mm")],
    ["Confidence", number(confidence, 2)],
    quality != null && ["Quality", number(quality, 2)],
  ].filter(Boolean);
}

function unseenOf({ points, angles }) {
  if (!angles) return "The cascade method gives no pose, so this is as the camera saw it.";
  const names = points
    .filter((point) => point.kind === "inferred")
    .map((point) => spoken(point.name));
  const rest = names.length > UNSEEN_NAMED ? `, and ${names.length - UNSEEN_NAMED} more` : "";
  return names.length ? `Not seen: ${names.slice(0, UNSEEN_NAMED).join(", ")}${rest}` : "";
}

function drawCard(card, face) {
  const part = (selector) => card.querySelector(selector);
  const writeBoth = (row, texts) => texts.forEach((text, i) => write(row.children[i], text));
  part("h3").dataset.tone = toneOf(face.advice);
  writeBoth(part("h3"), [`#${face.id}`, sentence(face.advice)]);
  drawFigure(part(".figure"), { picture: face.portrait }, face.points);
  each(part("dl"), factsOf(face), () => html("div", {}, html("dt"), html("dd")), writeBoth);
  write(part(".unseen"), unseenOf(face));
  part(".unseen").classList.toggle("note", !face.angles);
  const newBar = () => html("li", {}, html("span"), html("b"));
  each(part(".expression"), Object.entries(face.expression), newBar, (bar, [name, weight]) => {
    writeBoth(bar, [name, number(weight, 2)]);
    bar.style.setProperty("--weight", `${100 * weight}%`);
  });
}

function box([left, right, top, bottom], kind) {
  const [width, height] = [right - left, bottom - top].map((side) => Math.max(side, 0));
  return svg("rect", { x: left, y: top, width, height, class: kind });
}

function drawGradient(panel, { name, picture, nose, regions }) {
  const boxes = Object.values(regions).map((region) => box(region, "region"));
  const pairs = new Set(Object.keys(regions).map((landmark) => landmark.split("_")[0]));
  set(panel.querySelector("svg"), { "aria-label": name });
  set(panel.querySelector("image"), { href: picture });
  panel.querySelector("g").replaceChildren(...boxes, box(nose, "nose"));
  write(panel.querySelector("b"), name);
  write(panel.querySelector("span"), [...pairs].join(", "));
}
