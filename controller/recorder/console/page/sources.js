// Who came: a ranking, the list of all sources, and one source's visits in order.

import { fetchPage, summary } from "./list.js";
import { badges, card, counted, el, facts, link, number, pager, set, sized, sourceLink, stamp, trail } from "./parts.js";
import { periodTabs, spanName, spanOf } from "./period.js";
import { ask } from "./session.js";

const PAGE_LENGTH = 50;

// `linkTo` makes a link of a row's name and content.
export function ranks(ranked, linkTo, highest = Math.max(...ranked.map((each) => each.count))) {
  return ranked.map(({ name, count, serious }) => set(
    linkTo(name, [
      sized(el("i"), "width", count / highest), el("code", name || "unknown"),
      serious > 0 && el("span.badge.interaction", counted(serious, "interaction")), el("span", number(count)),
    ]),
    { id: `rank-${name}` }));
}

export const sourceRanks = (sources) => ranks(sources, (name, content) => sourceLink("a.rank", name, content));

export async function sourcesView(parameters) {
  const span = spanOf(parameters), skip = Number(parameters.skip ?? 0);
  const { sources, source_count } = await ask("sources", { ...span, skip: parameters.skip });
  const end = skip + sources.length;
  return () => {
    document.title = "Kipper: sources";
    const which = sources.length ? `${number(skip + 1)} to ${number(end)} of ${number(source_count)}` : "none";
    return el("div.stack", trail(el("span", "Sources")),
      card(["Sources", el("span.dim", `${which} ${spanName(span)}, those with interactions first`), periodTabs(span)], sourceRanks(sources),
        pager({ Previous: skip > 0 && { skip: Math.max(0, skip - PAGE_LENGTH) }, Next: end < source_count && { skip: end } })));
  };
}

function visit(each) {
  const more = each.more_attempts && `, and ${counted(each.more_attempts, "more trapped request")}`;
  return el("li", set(link("a.visit", { incident: each.id },
    el("div.line", el("time", stamp(each.time)), badges(each), el("code", each.patch), el("span.dim", `${each.outcome} on ${each.site}`, more)),
    summary(each)), { id: `row-${each.id}` }));
}

export async function sourceView({ source, before, after }) {
  const [history, page] = await Promise.all([ask(`sources/${encodeURIComponent(source)}`), fetchPage({ source, before, after, from: "oldest" })]);
  return () => {
    document.title = `Kipper: ${history.name}`;
    const prefix = history.name.includes(":") ? `${history.name}/48` : history.name.replace(/\d+$/, "0/24");
    return el("div.stack", trail(el("code", history.name)),
      el("div.sides",
        card("Source", facts({
          Incidents: number(history.count),
          Interactions: number(history.serious),
          "First seen": history.first && `${stamp(history.first)} UTC`,
          "Last seen": history.last && `${stamp(history.last)} UTC`,
          Neighbours: link("a", { source: prefix }, `Search its /${prefix.split("/")[1]}`),
        })),
        card(["Visits", el("span.dim", "oldest first")],
          page.incidents.length ? el("ol.visits", page.incidents.toReversed().map(visit)) : el("p.empty", "No incident of this source is stored."),
          pager({ Earlier: page.older, Later: page.newer }))));
  };
}
