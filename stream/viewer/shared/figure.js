// A picture with named points on it. Places are [across, down], from 0 to 1.

import { each, html, set, spoken, svg, write } from "./common.js";

const CROWD = 30; // with more points than this, they are drawn smaller

const percent = (share) => `${(100 * share).toFixed(2)}%`;
const inside = (at) => at.every((share) => share >= 0 && share <= 1);

export const placed = ([x, y]) => ({ x: percent(x), y: percent(y) });
export const between = ([x1, y1], [x2, y2]) => ({
  x1: percent(x1),
  y1: percent(y1),
  x2: percent(x2),
  y2: percent(y2),
});

// The layer for marks of a page's own, under the points.
export const underlay = (figure) => figure.querySelector(".underlay");

// Each of `points` is { name, kind, at, name_at, chosen }. One with no `name_at` is named while it is
// chosen or pointed at.
export function drawFigure(figure, { picture, aspect = 1 }, points = []) {
  if (!figure.children.length) figure.append(...layers());
  const image = figure.querySelector("img");
  if (image.getAttribute("src") !== picture) image.src = picture;
  figure.style.setProperty("--aspect", aspect);
  figure.classList.toggle("crowded", points.length > CROWD);
  const named = points.filter((point) => point.name_at);
  each(figure.querySelector(".leaders"), named, () => svg("line"), drawLeader);
  each(
    figure.querySelector(".names"),
    named,
    () => html("span", {}, html("b"), " ", html("i")),
    drawName,
  );
  each(figure.querySelector(".points"), points, newPoint, drawPoint);
}

function layers() {
  const groups = ["underlay", "leaders", "points"].map((name) => svg("g", { class: name }));
  return [
    html("img", { alt: "", draggable: false }),
    svg("svg", {}, ...groups),
    html("div", { class: "names" }),
  ];
}

const classes = ({ kind, chosen }) => (chosen ? `${kind} chosen` : kind);

function drawLeader(line, point) {
  const [edge, down] = point.name_at;
  set(line, { ...between([edge ? 0.84 : 0.16, down], point.at), class: classes(point) });
}

function drawName(label, point) {
  const [edge, down] = point.name_at;
  const [feature, side = ""] = point.name.split("_");
  set(label, { class: `${classes(point)} ${edge ? "right" : "left"}`, "data-name": point.name });
  label.style.top = percent(down);
  write(label.firstChild, feature);
  write(label.lastChild, side);
}

function newPoint() {
  const [halo, dot] = ["halo", "dot"].map((name) => svg("circle", { class: name }));
  const cross = svg("path", { d: "M-4-4 4 4M-4 4 4-4" });
  return svg("svg", { role: "img" }, halo, dot, cross, svg("text", { y: -14 }));
}

function drawPoint(mark, point) {
  const more = `${point.name_at ? " named" : ""}${inside(point.at) ? "" : " outside"}`;
  const at = point.at.map((share) => Math.min(Math.max(share, 0), 1));
  set(mark, { ...placed(at), class: `point ${classes(point)}${more}`, "data-name": point.name });
  set(mark, { "aria-label": `${spoken(point.name)}, ${point.kind}` });
  write(mark.lastChild, spoken(point.name));
}
