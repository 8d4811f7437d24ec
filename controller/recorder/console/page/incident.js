// One incident: who came through which flaw, what came of it, and one timeline of it all.

import { badges, bytes, card, changed, counted, el, facts, link, notice, number, set, sourceLink, stamp, trail } from "./parts.js";
import { ask, request } from "./session.js";

const MAX_LISTED = 8;

// The open incident's messages that have been asked for whole, and why the last fetch of one or of the bundle failed.
let opened = {};

// Other escapes stay as they are, so that every byte can be told from the text.
const unfold = (text) => text.replace(/\\r\\n|\\./g, (escape) => ({ "\\r\\n": "\n", "\\n": "\n", '\\"': '"' })[escape] ?? escape);

// A button whose work fetches something.
function action(label, work, refresh) {
  const onclick = async () => {
    const state = opened;
    state.failure = await work().then(() => "", (error) => error.message);
    refresh();
  };
  return set(el("button", label), { onclick });
}

function remark({ kind, process, file, destination, size, note }) {
  if (size) return [bytes(size), note].filter(Boolean).join(", ");
  if (kind === "exec") return `pid ${process.pid}, from ${process.parent_name} ${process.parent_pid}`;
  if (kind === "sent") return `to ${destination}`;
  if (kind === "read") return process?.executable && `by ${process.executable}`;
  if (kind !== "write") return "";
  if (file.type !== "file") return `${file.type} ${file.target ?? ""}`;
  return `${bytes(file.size ?? 0)}, ${file.sha256 ? `SHA-256 ${file.sha256}` : "not read"}`;
}

function content(step, story, refresh) {
  // A message grows while its visit goes on.
  const key = `${step.message} ${step.size}`, whole = opened.messages.get(key);
  const load = async () => opened.messages.set(key, await ask(`incidents/${encodeURIComponent(story.id)}/messages/${step.message}`));
  const { detail = "", cut } = whole ?? step;
  let rest = "The rest was not kept.";
  if (step.message) rest = whole ? "The bundle has the rest." : action("Show all", load, refresh);
  return [set(el("pre", unfold(detail)), { tabIndex: 0 }), cut && el("p.cut", "Cut short. ", rest)];
}

function row(step, story, refresh) {
  const line = [el("code", step.text), el("small", remark(step))];
  const seconds = (new Date(step.time) - new Date(story.time)) / 1000;
  return set(
    el(`li.${step.kind}`, set(el("time", `+${seconds.toFixed(3)} s`), { title: step.time }), el("span.kind", step.kind),
      step.detail || step.cut ? el("details", el("summary", line), content(step, story, refresh)) : el("div", line)),
    { id: step.message ? `message-${step.message}` : `event-${step.number}` });
}

function factsCard(story) {
  const endpoint = (ip, port) => (ip.includes(":") ? `[${ip}]:${port}` : `${ip}:${port}`);
  return card("Facts", facts({
    Time: `${stamp(story.time)} UTC`,
    Source: sourceLink("a", story.source_ip, story.source_port ? endpoint(story.source_ip, story.source_port) : story.source_ip),
    Claimed: story.claimed_ip === story.source_ip ? undefined : story.claimed_ip,
    Proxy: story.proxy_ip,
    Balancer: story.balancer_ip,
    Blockable: story.blockable ? "yes" : "not known to be",
    Flaw: link("a", { patch: story.patch }, `${story.patch} in ${story.server}`),
    Site: `${story.site}${story.tls ? ", over TLS" : ""}`,
    Request: story.request,
    Outcome: story.outcome + (story.handoff_ms ? `, after ${story.handoff_ms.toFixed(1)} ms` : ""),
    Method: story.method,
    Reason: story.reason,
    Also: story.more_attempts && `${number(story.more_attempts)} more trapped requests, which got the site's own answers`,
    End: story.outcome === "decoy" && (story.end ?? "still in the decoy"),
  }));
}

function digest(steps) {
  const groups = { Ran: ["exec"], Read: ["read"], Wrote: ["write"], "Tried to reach": ["dns", "connect"] };
  const group = ([title, kinds]) => {
    const lines = [...new Set(steps.filter((step) => kinds.includes(step.kind)).map((step) => step.text))].map((text) => el("code", text));
    const rest = lines.splice(MAX_LISTED);
    return lines.length > 0 && el(`div.${kinds[0]}.digest`, el("h3", title), lines, rest.length > 0 && el("details", el("summary", `and ${number(rest.length)} more`), rest));
  };
  const found = Object.entries(groups).map(group).filter(Boolean);
  return found.length > 0 && card("In short", found);
}

function evidence({ id }, refresh) {
  const save = async () => {
    const href = URL.createObjectURL(await (await request(`incidents/${encodeURIComponent(id)}/bundle`)).blob());
    set(el("a"), { href, download: `kipper-${id}.tar.gz` }).click();
    URL.revokeObjectURL(href);
  };
  return card("Evidence",
    el("p.dim", "The bundle holds the conversation, the packets and each file that was written. Those files may be malware."),
    action("Download the bundle", save, refresh));
}

export async function incidentView({ incident, routine }, refresh) {
  const story = await ask(`incidents/${encodeURIComponent(incident)}/timeline`);
  return () => {
    if (opened.id !== story.id) opened = { id: story.id, messages: new Map() };
    document.title = `Kipper: ${story.id}`;
    const lost = `${number(story.lost_events ?? 0)} events, and ${bytes(story.lost_bytes ?? 0)} of evidence.`;
    const own = story.steps.filter((step) => !step.routine), hidden = story.steps.length - own.length;
    const toggle = hidden > 0 && link("a", changed({ routine: routine ? "" : "shown" }), `${routine ? "Hide" : "Show"} ${counted(hidden, "routine read")}`);
    const rows = (routine ? story.steps : own).map((step) => row(step, story, refresh));
    return el("div.stack",
      trail(el("code", story.id), badges(story)),
      opened.failure && set(notice("safety", "That could not be fetched.", opened.failure), { role: "alert" }),
      (story.lost_events > 0 || story.lost_bytes > 0) && notice("interaction", "Lost:", lost),
      story.missing?.map((what) => notice("probe", "Missing:", what)),
      el("div.sides",
        el("div.stack", factsCard(story), digest(own), story.outcome === "decoy" && evidence(story, refresh)),
        card(["Timeline", toggle], rows.length ? el("ol.timeline", rows) : el("p.empty", "No steps were recorded."))));
  };
}
