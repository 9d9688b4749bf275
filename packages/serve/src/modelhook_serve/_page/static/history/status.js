// How a call or a step ended.

import { badge } from "../shared/dom.js";

export const STATUSES = {
  ok: ["OK", "good"],
  error: ["Error", "bad"],
  paused: ["Paused", "warn"],
  cancelled: ["Cancelled"],
  unfinished: ["Unfinished", "warn"],
};

export const statusBadge = (status) => badge(...STATUSES[status]);
