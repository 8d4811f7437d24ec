// The overview: attacks over time, by flaw and by source, the controller's health, and the newest incidents.

import { SEVERITIES, badges, bytes, card, el, link, notice, number, place, set, sized, stamp } from "./parts.js";

const PERIODS = { day: "24 hours", week: "7 days", month: "30 days" };
const PAGE_LENGTH = 50;

const sum = (values) => values.reduce((a, b) => a + b, 0);
const changed = (change) => ({ ...Object.fromEntries(place()), before: "", ...change });

function tabs(key, choices) {
  const chosen = place().get(key) ?? Object.keys(choices)[0];
  const tab = ([value, label]) => link(value === chosen ? "a.chosen" : "a", changed({ [key]: value }), label);
  return el("nav.tabs", Object.entries(choices).map(tab));
}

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

function tiles(status, { buckets }) {
  const totals = SEVERITIES.map((_, index) => sum(buckets.map((bucket) => bucket.counts[index])));
  const tile = (kind, value, label) => el(`div.card.tile.${value ? kind : "quiet"}`, el("b", number(value)), label);
  return el("div.tiles",
    tile("probe", totals[0], "probes"),
    tile("interaction", totals[1], "interactions"),
    tile("safety", totals[2] + status.alerts.length, "safety failures"),
    tile("good", status.decoys.length, "in a decoy now"));
}

function chart({ buckets, step_hours }) {
  const highest = Math.max(4, ...buckets.map((bucket) => sum(bucket.counts)));
  const unit = 10 ** Math.floor(Math.log10(highest / 2));
  const top = 2 * unit * Math.ceil(highest / 2 / unit);
  const column = (bucket, index) => {
    const parts = bucket.counts.map((count, severity) => count > 0 && sized(el(`i.${SEVERITIES[severity]}`), "height", count / top));
    const label = step_hours === 1 ? stamp(bucket.time).slice(11, 16) : stamp(bucket.time).slice(5, 10);
    const title = `${stamp(bucket.time)} UTC: ${bucket.counts.map((count, i) => `${count} ${SEVERITIES[i]}`).join(", ")}`;
    return set(el("div", parts, index % (step_hours === 4 ? 6 : 3) === 0 && el("span", label)), { title });
  };
  const scale = el("div.scale", [top, top / 2, 0].map((value) => el("span", number(value))));
  return card(["Attacks over time, UTC", tabs("period", PERIODS)], el("div.chart", scale, el("div.columns", buckets.map(column))));
}

function ranking(title, key, ranked) {
  const row = ({ name, count }) => link("a.rank", changed({ [key]: name }),
    sized(el("i"), "width", count / ranked[0].count), el("code", name || "unknown"), el("span", number(count)));
  return card(title, ranked.length ? ranked.map(row) : el("p.empty", "None in this period."));
}

function health(status) {
  const row = (fine, name, text) => el("div.health", el(`i.dot.${fine ? "good" : "safety"}`), el("span", name), el("span", text));
  return card("Health",
    status.pools.map((pool) => row(!pool.error, `${pool.server} decoys`, pool.error || `${pool.warm} warm, ${pool.in_use} in use`)),
    status.mode === "decoy" && row(status.workers > 0, "workers", number(status.workers)),
    row(!status.store.error, "store", `${number(status.store.incidents)} incidents, ${bytes(status.store.bytes)}`),
    row(!status.store.lost_events, "events lost", number(status.store.lost_events)),
    status.store.deleted > 0 && row(true, "deleted", number(status.store.deleted)),
    status.outputs.map((output) => row(!output.error, output.name, output.error || `${number(output.sent)} sent`)));
}

function table(incidents) {
  const chips = ["patch", "source", "before"].filter((key) => place().get(key))
    .map((key) => link("a.chip", changed({ [key]: "" }), `${key} ${place().get(key)} ×`));
  const row = (each) => link("a.row", { incident: each.id },
    el("time", stamp(each.time)), el("span", badges(each)), el("code", each.patch), el("code", each.source_ip), el("span", each.outcome),
    el(each.commands ? "code.ran" : "code.dim", each.commands?.join("; ") ?? each.request));
  const heads = ["Time, UTC", "Severity", "Flaw", "Source", "Outcome", "Commands, or the request"];
  return card([el("span", "Incidents", chips), tabs("severity", { "": "all", interaction: "more than probes" })],
    incidents.length
      ? el("div.rows", el("div.row.head", heads.map((head) => el("span", head))), incidents.map(row))
      : el("p.empty", "No incident yet."),
    incidents.length === PAGE_LENGTH && link("a.older", changed({ before: incidents.at(-1).id }), "Older"));
}

export function overviewView(status, overview, incidents) {
  document.title = "Kipper";
  return el("div.stack", problems(status), tiles(status, overview), chart(overview),
    el("div.thirds", ranking("By flaw", "patch", overview.patches), ranking("By source", "source", overview.sources), health(status)),
    table(incidents));
}
