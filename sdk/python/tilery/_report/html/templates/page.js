// Draws the plots, and joins their markers to the tables. Data is only ever written as text.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const dialog = document.querySelector("dialog");

// The buttons are listed, because Plotly's own choice has one that uploads the plot.
const config = {
  responsive: true,
  displaylogo: false,
  typesetMath: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
};

async function draw(plot) {
  const { data, layout } = JSON.parse(plot.firstElementChild.textContent);
  plot.replaceChildren();
  const buttons = data.some((trace) => trace.customdata) ? {} : { modeBarButtons: [["toImage"]] };
  await Plotly.newPlot(plot, data, layout, { ...config, ...buttons });
  plot.on("plotly_click", ({ points }) => {
    const row = document.getElementById(points[0].customdata);
    if (row && dialog) location.hash = row.id.replace("row", "chip");
    else if (row) showRow(row);
  });
}

function choose(row) {
  for (const other of all("tr.chosen")) other.classList.remove("chosen");
  row.classList.add("chosen");
}

function showRow(row) {
  choose(row);
  row.hidden = false;
  row.scrollIntoView({ block: "center" });
}

// Asking for the same row again shows every marker as it was.
function showMarker(plot, row) {
  const again = plot.dataset.shown === row.id;
  plot.dataset.shown = again ? "" : row.id;
  const places = plot.data.map(({ customdata = [] }) =>
    again ? null : [customdata.indexOf(row.id)].filter((place) => place >= 0),
  );
  Plotly.restyle(plot, { selectedpoints: places });
  choose(row);
  plot.scrollIntoView({ block: "center" });
}

function sortBy(heading, body) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const { compare } = new Intl.Collator("en", { numeric: true });
  const order = (a, b) => {
    if (a.dataset.value === undefined) return sign * compare(a.textContent, b.textContent);
    // A cell without a value comes last either way.
    if (!a.dataset.value || !b.dataset.value) return !a.dataset.value - !b.dataset.value;
    return sign * (a.dataset.value - b.dataset.value);
  };
  const cells = [...body.rows].map((row) => row.cells[heading.cellIndex]);
  body.replaceChildren(...cells.sort(order).map((cell) => cell.parentNode));
}

for (const listing of all(".listing")) {
  const body = listing.querySelector("tbody");
  listing.querySelector("input").addEventListener("input", ({ target }) => {
    const wanted = target.value.toLowerCase();
    for (const row of body.rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
  });
  listing.addEventListener("click", ({ target }) => {
    if (target.closest("th")) sortBy(target.closest("th"), body);
    const plot = document.getElementById(target.dataset.find);
    if (plot) showMarker(plot, target.closest("tr"));
  });
}

// A sweep's chip has an address, such as #chip-7, that opens its figures and its file.
function showChip() {
  const chip = document.getElementById(location.hash.slice(1).replace(/^chip-/, "details-"));
  if (!(chip instanceof HTMLTemplateElement)) return dialog.close();
  dialog.querySelector("div").replaceChildren(chip.content.cloneNode(true));
  const link = dialog.querySelector("a[download]");
  if (link) link.href = `data:application/toml,${encodeURIComponent(dialog.querySelector("pre").textContent)}`;
  dialog.querySelector("nav button").addEventListener("click", () => dialog.close());
  if (!dialog.open) dialog.showModal();
}

if (dialog) {
  addEventListener("hashchange", showChip);
  dialog.addEventListener("close", () => history.replaceState(null, "", "#"));
  showChip();
}

Promise.all(all(".plot").map(draw)).then(() => (document.body.dataset.drawn = "true"));
