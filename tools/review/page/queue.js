// The list of scans, and how far the review has come.

import { byId, each, html, set, write, writePath } from "./common.js";

const SIGNS = { accepted: "✓", rejected: "✕", unreadable: "!", waiting: "" };

let followed = null; // the scan that the list was last scrolled to

export function drawQueue({ rows, counts, reading }, scan, open) {
  const { accepted = 0, rejected = 0, waiting = 0, unreadable = 0 } = counts;
  const parts = [
    `${accepted + rejected} of ${accepted + rejected + waiting} reviewed`,
    rejected && `${rejected} rejected`,
    unreadable && `${unreadable} unreadable`,
    reading && (reading[1] ? `reading file ${reading[0] + 1} of ${reading[1]}` : "finding files"),
  ];
  set(byId("progress"), { value: accepted + rejected, max: accepted + rejected + waiting || 1 });
  write(byId("counts"), parts.filter(Boolean).join(" · "));

  const newRow = () =>
    html("li", {}, html("button", {}, html("b"), html("span", { class: "path" }), html("small")));
  each(byId("rows"), rows, newRow, ({ firstChild: button }, row) => {
    const [sign, title, summary] = button.children;
    const current = row.scan === scan?.scan;
    set(button, {
      "data-status": row.status,
      "aria-current": current,
      title: `${row.title}: ${row.status}`,
    });
    button.onclick = () => open(row.scan);
    write(sign, SIGNS[row.status]);
    writePath(title, row.title);
    write(summary, row.summary);
    if (current && followed !== row.scan) {
      followed = row.scan;
      byId("rows").scrollTop = button.offsetTop - byId("rows").clientHeight / 2;
    }
  });
}
