// The open scan's figures and list of points, and moving a point by pointer or by keys.

import { byId, each, html, onKeys, set, spoken, svg, write } from "./common.js";
import { drawFigure, placed, underlay } from "./figure.js";

const NUDGE = 0.5 / 230; // half a millimetre, as a share of a view
const SHIFT_NUDGES = 4;
const CLICK_PX = 3; // a press that moves less only chooses the point
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const WORDS = { measured: "", inferred: "not seen" };

const clamped = (at) => at.map((share) => Math.min(Math.max(share, 0), 1));

function sharesOf(figure, { clientX, clientY }) {
  const { left, top, width, height } = figure.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height];
}

export class Editor {
  face = 0;
  #scan = null;
  #chosen = null; // a point's name
  #side = "left";
  #moving = null; // { point, view, at, places }, until it is saved
  #probing = false;
  #adding = false; // the next click in the whole scan is on a nose
  #server;

  // `server` has probe(place), which gives a point's places in every view, and change(what).
  constructor(server) {
    this.#server = server;
    this.#listenForDrags(byId("front"), () => "front");
    this.#listenForDrags(byId("side"), () => this.#side);
    byId("scene").onclick = (event) => this.#clickScene(clamped(sharesOf(byId("scene"), event)));
    byId("add").onclick = () => this.#setAdding(!this.#adding);
    byId("flip").onclick = () => this.#flip();
    byId("hide").onclick = () =>
      server.change({ action: "hide", face: this.face, point: this.#chosen });
    onKeys({
      ",": () => this.#chooseNext(-1),
      ".": () => this.#chooseNext(1),
      Escape: () => this.revert(),
      f: () => this.#points.length && this.showFace((this.face + 1) % this.#scan.faces.length),
      h: (event) => event.repeat || byId("hide").click(),
      n: (event) => event.repeat || this.#points.length || this.#start(),
      s: () => this.#flip(),
      ...Object.fromEntries(Object.keys(ARROWS).map((key) => [key, (event) => this.#nudge(event)])),
    });
    addEventListener("keyup", (event) => event.key in ARROWS && this.#drop());
  }

  open(scan) {
    const same = scan.scan === this.#scan?.scan && this.face < scan.faces?.length;
    const labelled = scan.faces?.findIndex((points) => points.some(({ kind }) => !(kind in WORDS)));
    this.#scan = scan;
    if (!same) this.#chosen = null;
    this.showFace(scan.face ?? (same ? this.face : Math.max(labelled ?? 0, 0)));
  }

  update(scan) {
    this.#scan = scan;
    this.#draw();
  }

  showFace(face) {
    this.face = face;
    this.#side = this.#scan.portraits?.[face]?.side ?? "left";
    this.#moving = null;
    this.#adding = false;
    this.#choose(this.#chosen);
  }

  revert() {
    this.#moving = null;
    if (this.#scan) this.#draw();
  }

  get #points() {
    return this.#scan?.faces?.[this.face] ?? [];
  }

  get #point() {
    return this.#points.find(({ name }) => name === this.#chosen);
  }

  #choose(name) {
    this.#chosen = name;
    if (this.#point && !this.#point[this.#side]) this.#flip();
    else this.#draw();
  }

  #chooseNext(step) {
    const points = this.#points;
    const here = this.#point ? points.indexOf(this.#point) : -Math.max(step, 0);
    if (points.length) this.#choose(points.at((here + step) % points.length).name);
  }

  #flip() {
    this.#side = this.#side === "left" ? "right" : "left";
    this.#draw();
  }

  #setAdding(adding) {
    this.#adding = adding;
    this.#draw();
  }

  #clickScene([x, y]) {
    if (this.#adding || !this.#points.length) return this.#start([x, y]);
    const gaps = this.#scan.portraits.map(({ in_scene }) =>
      Math.hypot(in_scene[0] - x, in_scene[1] - y),
    );
    this.showFace(gaps.indexOf(Math.min(...gaps)));
  }

  #start([x, y] = []) {
    if (this.#scan?.faces) this.#server.change({ action: "start", x, y });
  }

  #listenForDrags(figure, view) {
    figure.onpointerdown = (down) => {
      const name =
        this.#pointNear(figure, view(), down) ?? down.target.closest("[data-name]")?.dataset.name;
      if (!name || down.button) return;
      this.#choose(name);
      const [grabbed, from] = [sharesOf(figure, down), this.#point[view()]];
      figure.setPointerCapture(down.pointerId);
      figure.onpointermove = (move) => {
        if (
          !this.#moving &&
          Math.hypot(move.clientX - down.clientX, move.clientY - down.clientY) < CLICK_PX
        )
          return;
        this.#moveTo(
          view(),
          sharesOf(figure, move).map((share, axis) => share - grabbed[axis] + clamped(from)[axis]),
        );
      };
    };
    figure.onpointercancel = () => this.revert();
    figure.onlostpointercapture = () => {
      figure.onpointermove = null;
      this.#drop();
    };
  }

  // Where points crowd, the one that was drawn last is not the one that was meant.
  #pointNear(figure, view, event) {
    if (!event.target.closest(".point")) return null;
    const [x, y] = sharesOf(figure, event);
    const gap = (point) =>
      point[view] ? Math.hypot(clamped(point[view])[0] - x, clamped(point[view])[1] - y) : Infinity;
    return this.#points.reduce((best, point) => (gap(point) < gap(best) ? point : best)).name;
  }

  #nudge({ key, shiftKey }) {
    if (!this.#point) return this.#chooseNext(1);
    const from =
      this.#moving?.point === this.#chosen && this.#moving.view === "front"
        ? this.#moving.at
        : this.#point.front;
    this.#moveTo(
      "front",
      from.map((share, axis) => share + ARROWS[key][axis] * NUDGE * (shiftKey ? SHIFT_NUDGES : 1)),
    );
  }

  // The point follows at once in its own view, and in the other when the server has said where.
  async #moveTo(view, at) {
    const places = this.#moving?.point === this.#chosen ? this.#moving.places : {};
    this.#moving = { point: this.#chosen, view, at: clamped(at), places };
    this.#draw();
    if (this.#probing) return;
    this.#probing = true;
    Object.assign(places, await this.#server.probe(this.#place()).catch(() => ({})));
    this.#probing = false;
    this.#draw();
  }

  #place() {
    const {
      point,
      view,
      at: [x, y],
    } = this.#moving;
    return { face: this.face, point, view, x, y };
  }

  async #drop() {
    const dropped = this.#moving;
    if (!dropped || dropped.saving) return;
    dropped.saving = true;
    await this.#server.change({ action: "move", ...this.#place() });
    if (this.#moving === dropped) this.revert();
  }

  #marks(view) {
    const moving = this.#moving;
    return this.#points.flatMap((saved) => {
      const moved = saved.name === moving?.point && {
        kind: "corrected",
        ...moving.places,
        [moving.view]: moving.at,
      };
      const { name, kind, name_at, [view]: at } = { ...saved, ...moved };
      return at
        ? [{ name, kind, at, name_at: view === "front" && name_at, chosen: name === this.#chosen }]
        : [];
    });
  }

  #draw() {
    const { scene, portraits = [] } = this.#scan ?? {};
    const views = portraits[this.face]?.views;
    document.body.classList.toggle("faceless", !views);
    document.body.classList.toggle("adding", this.#adding);
    write(
      set(byId("add"), { "aria-pressed": this.#adding }),
      this.#adding ? "Click its nose" : "Add a face",
    );
    byId("scene").hidden = !scene;
    if (scene) drawFigure(byId("scene"), scene);
    if (views) drawFigure(byId("front"), { picture: views.front }, this.#marks("front"));
    if (views) drawFigure(byId("side"), { picture: views[this.#side] }, this.#marks(this.#side));
    const numbers = portraits.map(({ in_scene }, i) =>
      svg("text", { ...placed(in_scene), dy: "3em" }, i + 1),
    );
    underlay(byId("scene"))?.replaceChildren(...(numbers.length > 1 ? numbers : []));
    write(byId("side-name"), `Their ${this.#side} side`);
    write(byId("accept").firstChild, this.face < portraits.length - 1 ? "Accept face" : "Accept");
    each(
      byId("tabs"),
      portraits.length > 1 ? portraits : [],
      () => html("button"),
      (tab, _, i) => {
        write(set(tab, { "aria-current": i === this.face }), `Face ${i + 1}`);
        tab.onclick = () => this.showFace(i);
      },
    );
    this.#drawList();
  }

  #drawList() {
    const newRow = () =>
      html(
        "li",
        {},
        html("button", {}, html("i", { class: "swatch" }), html("span"), html("small")),
      );
    each(byId("points"), this.#points, newRow, ({ firstChild: button }, { name, kind }) => {
      set(button, { class: kind, "data-name": name, "aria-current": name === this.#chosen });
      button.onclick = () => this.#choose(name);
      write(button.children[1], spoken(name));
      write(button.children[2], WORDS[kind] ?? kind);
    });
    byId("hide").disabled = !this.#point;
    write(byId("hide").firstChild, this.#point?.kind === "hidden" ? "Not hidden" : "Mark hidden");
  }
}
