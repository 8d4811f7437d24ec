// A searched list of incidents, a page at a time.

import { address, badges, card, changed, el, link, notice, pager, set, stamp, tabs } from "./parts.js";
import { spanName } from "./period.js";
import { ask } from "./session.js";

const PAGE_LENGTH = 50;
const FIELDS = {
  text: ["Text", "wget, /etc/passwd, a hash"],
  source: ["Source", "address or prefix"],
  patch: ["Flaw", "CVE or trap"],
  since: ["Since, UTC", "7d or 2026-12-01"],
  until: ["Until, UTC", "2026-12-24 18:00"],
};

// Asking for one more than a page shows whether the list goes on.
export async function fetchPage(filter) {
  const found = await ask("incidents", { ...filter, limit: PAGE_LENGTH + 1 });
  const goesOn = found.length > PAGE_LENGTH, upwards = !filter.before && (filter.after || filter.from);
  const incidents = upwards ? found.slice(-PAGE_LENGTH) : found.slice(0, PAGE_LENGTH);
  const [hasNewer, hasOlder] = upwards ? [goesOn, filter.after] : [filter.before, goesOn];
  return {
    incidents,
    newer: hasNewer && { after: incidents[0]?.id },
    older: hasOlder && { before: incidents.at(-1)?.id },
  };
}

export const summary = (incident) => el(incident.commands ? "code.ran" : "code.dim", incident.commands?.join("; ") ?? incident.request);

function searchForm(parameters, flaws) {
  const field = ([name, [label, placeholder]]) => {
    const input = set(el("input"), { name, placeholder, defaultValue: parameters[name] ?? "", autocapitalize: "off", spellcheck: false });
    if (name === "patch") input.setAttribute("list", "flaws");
    return el("label", label, input);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = address(changed(Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value.trim()]))));
  };
  const known = set(el("datalist", flaws.map(({ name }) => el("option", name))), { id: "flaws" });
  return set(el("form", Object.entries(FIELDS).map(field), known, el("button.main", "Search")), { role: "search", onsubmit });
}

function table(incidents) {
  const row = (each) => set(link("a.row", { incident: each.id },
    el("time", stamp(each.time)), el("span", badges(each)), el("code", each.patch), el("code", each.source_ip), el("span", each.outcome), summary(each)),
  { id: `row-${each.id}` });
  const heads = ["Time, UTC", "Severity", "Flaw", "Source", "Outcome", "Commands, or the request"];
  return el("div.rows", el("div.head.row", heads.map((head) => el("span", head))), incidents.map(row));
}

function nothing(span, isStoreEmpty) {
  if (isStoreEmpty) return el("p.empty", "No incident yet.");
  const wider = span.period !== "all" && link("a", changed({ period: "all", since: "", until: "" }), "Search all that is stored");
  return el("p.empty", `No incident matches ${spanName(span)}. `, wider);
}

// `page` is an Error if the search was refused.
export function listCard(parameters, span, page, flaws, isStoreEmpty) {
  const chip = (name) => set(link("a.chip", changed({ [name]: "" }), `${FIELDS[name][0].split(",")[0]} ${parameters[name]} ×`), { title: "Remove this filter" });
  const severities = tabs("severity", parameters.severity ?? "", { "": "all", interaction: "more than probes" });
  return card(["Incidents", el("span.dim", spanName(span)), severities],
    searchForm(parameters, flaws),
    el("div.chips", Object.keys(FIELDS).filter((name) => parameters[name]).map(chip)),
    page instanceof Error
      ? set(notice("safety", "Cannot search.", page.message), { role: "alert" })
      : [page.incidents.length ? table(page.incidents) : nothing(span, isStoreEmpty), pager({ Newer: page.newer, Older: page.older })]);
}
