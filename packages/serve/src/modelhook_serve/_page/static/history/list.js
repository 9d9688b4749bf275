// The recorded calls that match a search, under a chart of their usage.

import { get } from "../shared/api.js";
import { button, empty, field, fill, h, note, problem, tableRow } from "../shared/dom.js";
import { count, dollars, duration, moment } from "../shared/format.js";
import { chart } from "./chart.js";
import { STATUSES, statusBadge } from "./status.js";

const TYPING_MS = 200;

/** Where "All calls" leads back to, with the last search. */
export let listAddress = "#/history";

export function listView(query, { recording }, left) {
  const usage = h("section", { class: "usage card", "aria-label": "Usage by day" });
  const results = h("section", { class: "results", "aria-label": "Calls" });
  const models = h("datalist", { id: "models" });
  const notice = h(
    "div",
    { class: "notice", hidden: true },
    h("p", {}, "This server is not recording its own calls. ", howToRecord()),
  );
  const form = filterForm(query, models);
  let superseded = new AbortController();
  let typing = 0;

  function search() {
    clearTimeout(typing);
    if (left.aborted) return;
    superseded.abort();
    superseded = new AbortController();
    const signal = AbortSignal.any([left, superseded.signal]);
    const filters = new URLSearchParams(
      [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value),
    );
    listAddress = filters.size ? `#/history?${filters}` : "#/history";
    history.replaceState(null, "", listAddress);

    const load = async (area, work) => {
      area.ariaBusy = true;
      const content = await work().catch((error) =>
        error.code === "history_closed"
          ? empty("The history is closed", h("p", {}, error.message))
          : problem(error, search),
      );
      if (!signal.aborted) fill(area, content).ariaBusy = false;
    };
    const calls = get(`api/page/calls?${filters}`, { signal });
    load(results, async () => {
      const page = await calls;
      notice.hidden = recording || !(page.calls.length || filters.size);
      if (page.calls.length) return table(page, filters, signal);
      if (filters.size) return empty("No call matches", button("Clear the filters", clear));
      if (recording)
        return empty(
          "No calls yet",
          h("p", {}, "Send a message in the ", h("a", { href: "#/" }, "playground"), "."),
        );
      return empty(
        "History is off",
        h("p", {}, howToRecord()),
        h("p", {}, "In a program, call ", h("code", {}, 'modelhook.use("history/record")'), "."),
      );
    });
    load(usage, async () => {
      if (!(await calls.catch(() => null))?.calls.length) return null;
      const days = await get(`api/page/usage?${filters}`, { signal });
      if (!filters.has("model"))
        fill(
          models,
          [...new Set(days.map((day) => day.model))].map((value) => h("option", { value })),
        );
      return days.length > 0 && chart(days, filters.get("since"));
    });
  }

  function clear() {
    for (const control of form.querySelectorAll("input, select")) control.value = "";
    form.elements.text.focus();
    search();
  }

  form.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(search, TYPING_MS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    search();
  });
  search();
  return h("div", { class: "sheet" }, h("h1", { class: "unseen" }, "History"), form, notice, usage, results);
}

const howToRecord = () => [
  "To record calls, run ",
  h("code", {}, "modelhook history on"),
  " and start the server again.",
];

function filterForm(query, models) {
  const input = (name, more) => h("input", { name, value: query.get(name), autocomplete: "off", ...more });
  const option = ([value, [label]]) => h("option", { value, selected: value === query.get("status") }, label);
  const more = h(
    "div",
    { class: "filters" },
    field("Model", input("model", { list: models.id, placeholder: "Any" })),
    field("Name", input("name", { placeholder: "Any" })),
    field(
      "Status",
      h("select", { name: "status" }, [["", ["Any"]], ...Object.entries(STATUSES)].map(option)),
    ),
    field("From", input("since", { type: "date" })),
    field("To", input("until", { type: "date" })),
    field("Metadata", input("metadata", { placeholder: "user=42" })),
  );
  const toggle = button("Filters", () => (toggle.ariaExpanded = !(more.hidden = !more.hidden)));
  more.hidden = [...query.keys()].every((name) => name === "text");
  toggle.ariaExpanded = !more.hidden;
  const text = input("text", {
    type: "search",
    placeholder: "Search prompts, answers, tools and errors",
    "aria-label": "Search",
  });
  return h(
    "form",
    { role: "search" },
    h("div", { class: "row" }, text, toggle, h("button", {}, "Refresh")),
    more,
    models,
  );
}

function table(first, filters, signal) {
  const rows = h("tbody");
  const end = h("div", { class: "end" });
  const add = ({ calls, more }) => {
    rows.append(...calls.map(row));
    const older = async () => {
      fill(end, note("Loading…"));
      try {
        const seen = rows.children.length;
        add(await get(`api/page/calls?before=${calls.at(-1).id}&${filters}`, { signal }));
        rows.children[seen]?.querySelector("a").focus();
      } catch (error) {
        fill(end, problem(error, older));
      }
    };
    fill(end, more && button("Show older calls", older));
  };
  add(first);
  const titles = ["Call", "Model", "Status", "Tokens", "Cost", "Took", "Started"];
  return [h("table", { class: "calls card" }, h("thead", {}, tableRow("th", titles)), rows), end];
}

function row(call) {
  const { input_tokens, output_tokens } = call.usage;
  return tableRow("td", [
    [
      h("a", { href: `#/history/${call.id}` }, call.prompt.trim() || `(${call.kind})`),
      h("div", { class: "faint" }, call.error ?? call.answer),
    ],
    [h("div", {}, call.model), call.name !== call.model && h("div", { class: "faint" }, call.name)],
    statusBadge(call.status),
    count(input_tokens + output_tokens),
    call.cost === null ? h("span", { class: "faint" }, "unknown") : dollars(call.cost),
    duration(call.seconds),
    moment(call.started_at),
  ]);
}
