// The overview: attacks over time, by flaw and by source, the controller's health, and the incidents.

import { fetchPage, listCard } from "./list.js";
import { SEVERITIES, bytes, card, changed, el, link, notice, number, set, sized, stamp } from "./parts.js";
import { periodTabs, spanName, spanOf } from "./period.js";
import { ask } from "./session.js";
import { ranks, sourceRanks } from "./sources.js";

const MAX_RANKED = 8, MAX_LABELS = 8, HOUR_MS = 3_600_000;
const NOTHING = { buckets: [], patches: [], sources: [], source_count: 0 };

const sum = (values) => values.reduce((a, b) => a + b, 0);

function problems(status) {
  return [
    status.disarmed && notice("safety", "Hand-offs are disarmed.", status.disarmed),
    status.problems?.map((each) => notice(each.warning ? "interaction" : "safety", `${each.subject}:`, `${each.cause}. Cure: ${each.cure}`)),
    status.alerts.map((alert) => notice("safety", `Alert at ${stamp(alert.time)}.`, alert.text)),
    status.store.error && notice("safety", "The store cannot be written.", status.store.error),
    status.lost_incidents > 0 && notice("interaction", "Not recorded:", number(status.lost_incidents)),
    status.missing?.map((what) => notice("interaction", "This host cannot gather", what)),
  ];
}

function tiles(status, { buckets }, when) {
  const totals = SEVERITIES.map((_, index) => sum(buckets.map((bucket) => bucket.counts[index])));
  const tile = (kind, value, label, period) => el(`div.tile.card.${value ? kind : "quiet"}`, el("b", number(value)), label, el("small", period));
  return el("div.tiles",
    tile("probe", totals[0], "probes", when),
    tile("interaction", totals[1], "interactions", when),
    tile("safety", totals[2], "safety failures", when),
    tile("good", status.decoys.length, "in a decoy", "now"));
}

function chart({ buckets, step_hours }, span) {
  const highest = Math.max(4, ...buckets.map((bucket) => sum(bucket.counts)));
  const unit = 10 ** Math.floor(Math.log10(highest / 2));
  const top = 2 * unit * Math.ceil(highest / 2 / unit);
  const labelEvery = Math.max(Math.ceil(buckets.length / MAX_LABELS), step_hours > 1 ? Math.ceil(24 / step_hours) : 1);
  // Labels are times of day, days, or months.
  const shown = step_hours === 1 ? [11] : step_hours <= 7 * 24 ? [5, 10] : [0, 7];
  const column = ({ time, counts }, index) => {
    const parts = counts.map((count, severity) => count > 0 && sized(el(`i.${SEVERITIES[severity]}`), "height", count / top));
    const [since, until] = [time, Date.parse(time) + step_hours * HOUR_MS].map((each) => stamp(each).slice(0, 16));
    const label = index % labelEvery === 0 && el(index % (2 * labelEvery) ? "span.minor" : "span", since.slice(...shown));
    const title = `${since} UTC: ${counts.map((count, i) => `${count} ${SEVERITIES[i]}`).join(", ")}`;
    // The search's fields do the same from a keyboard.
    return set(link("a", changed({ since, until, period: "" }), parts, label), { title, tabIndex: -1 });
  };
  const scale = el("div.scale", [top, top / 2, 0].map((value) => el("span", number(value))));
  return card(["Attacks over time", el("span.dim", "UTC, from all sources"), periodTabs(span)], el("div.chart", scale, el("div.columns", buckets.map(column))));
}

function byFlaw({ patches }, span) {
  const rows = ranks(patches, (patch, content) => link("a.rank", changed({ ...span, patch }), content));
  const rest = rows.splice(MAX_RANKED);
  return card("By flaw", rows.length ? rows : el("p.empty", "None."), rest.length > 0 && el("details", el("summary", `and ${number(rest.length)} more`), rest));
}

function bySource({ sources, source_count }, span) {
  const all = source_count > sources.length && set(link("a", { view: "sources", ...span }, `${sources.length} of ${number(source_count)}: see all`), { id: "all-sources" });
  return card(["By source", all], sources.length ? sourceRanks(sources) : el("p.empty", "None."));
}

function health(status) {
  const row = (tone, name, text) => el("div.health", el(`i.dot.${tone}`), el("span", name), el("span", text));
  const unless = (fault) => (fault ? "safety" : "good");
  return card("Health",
    status.pools.map((pool) =>
      row(!pool.error && !pool.warm ? "interaction" : unless(pool.error), `${pool.server} decoys`, pool.error || `${pool.warm} warm, ${pool.in_use} in use`)),
    status.workers > 0 && row("good", "workers", number(status.workers)),
    row(unless(status.store.error), "store", `${number(status.store.incidents)} incidents, ${bytes(status.store.bytes)}`),
    row(unless(status.store.lost_events), "events lost", number(status.store.lost_events)),
    status.store.deleted > 0 && row("good", "deleted", number(status.store.deleted)),
    status.outputs.map((output) => row(unless(output.error || output.rejected), output.name,
      output.error || `${number(output.sent)} sent${output.rejected ? `, ${number(output.rejected)} rejected` : ""}`)));
}

// A mistyped search leaves its form on the screen, with the cause.
function keepRefusal(error) {
  if (error.status !== 400) throw error;
  return error;
}

export async function overviewView(parameters) {
  const span = spanOf(parameters);
  const [counts, page] = await Promise.all([ask("overview", span).catch(keepRefusal), fetchPage({ ...parameters, ...span }).catch(keepRefusal)]);
  const overview = counts instanceof Error ? NOTHING : counts;
  return (status) => {
    document.title = "Kipper";
    return el("div.stack", problems(status), tiles(status, overview, spanName(span)), chart(overview, span),
      el("div.thirds", byFlaw(overview, span), bySource(overview, span), health(status)),
      listCard(parameters, span, page, overview.patches, status.store.incidents === 0));
  };
}
