// The stretch of time that the address names.

import { tabs } from "./parts.js";

const PERIODS = { day: "24 hours", week: "7 days", month: "30 days", all: "all" };

// A search looks at all that is stored, unless it is told otherwise.
export function spanOf({ period, since, until, text, source, patch }) {
  if (since || until) return { since, until };
  return { period: period ?? (text || source || patch ? "all" : "day") };
}

export function spanName({ period, since, until }) {
  if (period) return period === "all" ? "in all that is stored" : `in the last ${PERIODS[period]}`;
  return [since && `since ${since}`, until && `until ${until}`].filter(Boolean).join(" ");
}

export const periodTabs = (span) => tabs("period", span.period, PERIODS, { since: "", until: "" });
