// Usage by day, as bars that are stacked by model, with the same figures in a table.

import { button, fill, fold, h, note, tableRow } from "../shared/dom.js";
import { count, counted, dollars, facts } from "../shared/format.js";

const DAY_MS = 86_400_000;
const USUAL_DAYS = 30;
const MOST_DAYS = 120;
const COLOURS = 5; // the last one stands for all other models
const MEASURES = {
  Tokens: { of: ({ usage }) => usage.input_tokens + usage.output_tokens, write: count },
  Requests: { of: (row) => row.requests, write: count },
  Cost: { of: (row) => Number(row.cost), write: dollars },
};
let chosen = "Tokens";

const total = (rows, measure) => rows.reduce((sum, row) => sum + MEASURES[measure].of(row), 0);
const written = (rows, measure) => MEASURES[measure].write(total(rows, measure));
const dayName = (day) =>
  new Date(day).toLocaleDateString(undefined, { dateStyle: "medium", timeZone: "UTC" });

/** `all` has a row for each day and model, the oldest first. The chart ends on the last day that has one. */
export function chart(all, since) {
  const last = Date.parse(all.at(-1).day);
  const length = since
    ? Math.max(1, Math.min(MOST_DAYS, (last - Date.parse(since)) / DAY_MS + 1))
    : USUAL_DAYS;
  const days = Array.from({ length }, (_, at) =>
    new Date(last - (length - 1 - at) * DAY_MS).toISOString().slice(0, 10),
  );
  const rows = all.filter((row) => row.day >= days[0]);

  const plot = h("div");
  const choices = Object.keys(MEASURES).map((measure) => button(measure, () => choose(measure), "quiet"));
  function choose(measure) {
    chosen = measure;
    for (const choice of choices) choice.ariaPressed = choice.textContent === measure;
    fill(plot, bars(days, rows, measure));
  }
  choose(chosen);

  const known = rows.filter((row) => row.cost !== null);
  const cost = known.length
    ? `${known.length < rows.length ? "at least " : ""}${written(known, "Cost")}`
    : dollars(null);
  const sums = facts(
    counted(total(rows, "Requests"), "request"),
    counted(total(rows, "Tokens"), "token"),
    cost,
  );
  const title = h("div", {}, h("h2", {}, `Usage over ${counted(length, "day")}`), note(sums));
  return [
    h("header", { class: "row" }, title, h("div", { class: "row" }, choices)),
    plot,
    fold("Show as a table", () => table(rows)),
  ];
}

function bars(days, rows, measure) {
  const byModel = [...Map.groupBy(rows, (row) => row.model)];
  const models = byModel
    .sort(([, a], [, b]) => total(b, "Tokens") - total(a, "Tokens"))
    .map(([model]) => model);
  const series = (row) => Math.min(models.indexOf(row.model), COLOURS - 1);
  const byDay = Map.groupBy(rows, (row) => row.day);
  const highest = Math.max(...[...byDay.values()].map((each) => total(each, measure)));

  const piece = (row) => {
    const element = h("span", { class: `series-${series(row)}` });
    element.style.height = `${(100 * MEASURES[measure].of(row)) / (highest || 1)}%`;
    return element;
  };
  const bar = (day) => {
    const own = (byDay.get(day) ?? []).toSorted((a, b) => series(a) - series(b));
    const figure = (row) => (measure === "Cost" ? dollars(row.cost) : written([row], measure));
    return h(
      "div",
      { title: [dayName(day), ...own.map((row) => `${row.model}: ${figure(row)}`)].join("\n") },
      own.map(piece),
    );
  };
  const key = (model, at) =>
    h(
      "li",
      {},
      h("i", { class: `series-${at}` }),
      at === COLOURS - 1 && models.length > COLOURS ? "Others" : model,
    );
  return [
    h("div", { class: "note" }, MEASURES[measure].write(highest)),
    h(
      "div",
      { class: "bars", role: "img", "aria-label": `${measure} by day. The table below has the figures.` },
      days.map(bar),
    ),
    h("div", { class: "axis note" }, h("span", {}, dayName(days[0])), h("span", {}, dayName(days.at(-1)))),
    h("ul", { class: "legend note" }, models.slice(0, COLOURS).map(key)),
  ];
}

function table(rows) {
  const cells = (row) => [
    dayName(row.day),
    row.model,
    count(row.requests),
    count(row.usage.input_tokens),
    count(row.usage.output_tokens),
    dollars(row.cost),
  ];
  const head = tableRow("th", ["Day", "Model", "Requests", "Tokens in", "Tokens out", "Cost"]);
  const body = rows.toReversed().map((row) => tableRow("td", cells(row)));
  const whole = h("table", {}, h("thead", {}, head), h("tbody", {}, body));
  return h("div", { class: "scrolls", tabindex: 0 }, whole);
}
