// One incident: who came through which flaw, what came of it, and one timeline of it all.

import { badges, bytes, card, el, link, notice, number, set, stamp } from "./parts.js";

const MAX_LISTED = 8;

// Other escapes stay as they are, so that every byte can be told from the text.
const unfold = (text) => text.replace(/\\r\\n|\\./g, (escape) => ({ "\\r\\n": "\n", "\\n": "\n", '\\"': '"' })[escape] ?? escape);

function remark({ kind, process, file, destination }) {
  if (kind === "exec") return `pid ${process.pid}, from ${process.parent_name} ${process.parent_pid}`;
  if (kind === "sent") return `to ${destination}`;
  if (kind === "read") return process.executable && `by ${process.executable}`;
  if (kind !== "write") return "";
  if (file.type !== "file") return `${file.type} ${file.target ?? ""}`;
  return `${bytes(file.size ?? 0)}, ${file.sha256 ? `SHA-256 ${file.sha256}` : "not read"}`;
}

function step(event, began) {
  const line = [el("code", event.text), el("small", remark(event))];
  const seconds = (new Date(event.time) - began) / 1000;
  return el(`li.${event.kind}`, set(el("time", `+${seconds.toFixed(3)} s`), { title: event.time }), el("span.kind", event.kind),
    event.detail
      ? set(el("details", el("summary", line), el("pre", unfold(event.detail))), { id: `event-${event.number}` })
      : el("div", line));
}

function facts(story) {
  const endpoint = (ip, port) => (ip.includes(":") ? `[${ip}]:${port}` : `${ip}:${port}`);
  const rows = {
    Time: `${stamp(story.time)} UTC`,
    Source: link("a", { source: story.source_ip }, endpoint(story.source_ip, story.source_port)),
    Claimed: story.claimed_ip === story.source_ip ? undefined : story.claimed_ip,
    Proxy: story.proxy_ip,
    Balancer: story.balancer_ip,
    Flaw: link("a", { patch: story.patch }, `${story.patch} in ${story.server}`),
    Site: `${story.site}${story.tls ? ", over TLS" : ""}`,
    Request: story.request,
    Outcome: story.outcome + (story.handoff_ms ? `, after ${story.handoff_ms.toFixed(1)} ms` : ""),
    Method: story.method,
    Reason: story.reason,
    Also: story.more_attempts && `${number(story.more_attempts)} more trapped requests, which got the site's own answers`,
    End: story.outcome === "decoy" && (story.end ?? "still in the decoy"),
  };
  return card("Facts", el("dl", Object.entries(rows).map(([name, value]) => value && [el("dt", name), el("dd", value)])));
}

function digest(events) {
  const groups = { Ran: ["exec"], Read: ["read"], Wrote: ["write"], "Tried to reach": ["dns", "connect"] };
  const group = ([title, kinds]) => {
    const texts = [...new Set(events.filter((event) => kinds.includes(event.kind)).map((event) => event.text))];
    const more = texts.length > MAX_LISTED && el("small", `and ${number(texts.length - MAX_LISTED)} more`);
    return texts.length > 0 && el(`div.digest.${kinds[0]}`, el("h3", title), texts.slice(0, MAX_LISTED).map((text) => el("code", text)), more);
  };
  const found = Object.entries(groups).map(group).filter(Boolean);
  return found.length > 0 && card("In short", found);
}

export function incidentView(story) {
  document.title = `Kipper: ${story.id}`;
  const lost = `${number(story.lost_events ?? 0)} events, and ${bytes(story.lost_bytes ?? 0)} of evidence.`;
  const steps = story.events.map((event) => step(event, new Date(story.time)));
  return el("div.stack",
    el("h1", link("a", {}, "Incidents"), "/", el("code", story.id), badges(story)),
    (story.lost_events > 0 || story.lost_bytes > 0) && notice("interaction", "Lost:", lost),
    story.missing?.map((what) => notice("probe", "Missing:", what)),
    el("div.sides",
      el("div.stack", facts(story), digest(story.events), card("Packets and files", el("code.dim", `kipper incidents export ${story.id}`))),
      card("Timeline", steps.length ? el("ol.timeline", steps) : el("p.empty", "No steps were recorded."))));
}
