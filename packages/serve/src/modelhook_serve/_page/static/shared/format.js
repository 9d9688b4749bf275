// Numbers, times and data as people read them.

export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const facts = (...items) => items.filter(Boolean).join(" · ");

export function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

export function dollars(cost) {
  if (cost == null) return "cost unknown";
  const digits = cost > 0 && cost < 1 ? { maximumSignificantDigits: 3 } : {};
  return Number(cost).toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

export function tokens({ input_tokens, output_tokens, estimated }) {
  return `${estimated ? "about " : ""}${count(input_tokens ?? 0)} in, ${count(output_tokens ?? 0)} out`;
}

export function moment(iso) {
  const time = new Date(iso);
  if (time.getFullYear() !== new Date().getFullYear())
    return time.toLocaleDateString(undefined, { dateStyle: "medium" });
  return time.toLocaleString(undefined, {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
  });
}

/** JSON in which characters that are invisible, or that reorder their neighbours, are spelled out. */
export function json(data, indent = 2) {
  const spelled = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(data ?? null, null, indent).replace(/\p{Cf}/gu, (found) =>
    found.split("").map(spelled).join(""),
  );
}
