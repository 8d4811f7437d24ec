// Shows the view that the address names, asks for its data every few seconds, and says when that fails.

import { incidentView } from "./incident.js";
import { morph } from "./morph.js";
import { overviewView } from "./overview.js";
import { el, notice, place, set, stamp } from "./parts.js";
import { ask, signInView, signOut, takeLinksToken } from "./session.js";
import { sourceView, sourcesView } from "./sources.js";

const REFRESH_MS = 3000, STALE_MS = 7000;
const THEMES = ["auto", "light", "dark"];
const [main, state, theme, leave] = ["main", "#link", "#theme", "#leave"].map((each) => document.querySelector(each));

// A page is a view of one thing, whatever its filters. Each keeps its scroll and focus for the way back.
const positions = new Map();
let timer, staleTimer, turn = 0, answered, shown = {};

function route() {
  const { incident, view, source } = Object.fromEntries(place());
  if (incident) return { page: `incident ${incident}`, view: incidentView };
  if (view === "source") return { page: `source ${source}`, view: sourceView };
  return view === "sources" ? { page: view, view: sourcesView } : { page: "overview", view: overviewView };
}

function draw(page, content) {
  const turned = page !== shown.page, moved = location.hash !== shown.hash;
  positions.set(shown.page, { top: scrollY, focused: document.activeElement.id });
  const { top = 0, focused } = positions.get(page) ?? {};
  if (turned) main.replaceChildren();
  // A shorter list must not pull the page up from under the reader.
  main.style.minHeight = `${top + innerHeight - main.offsetTop}px`;
  morph(main, [content]);
  shown = { page, hash: location.hash };
  if (moved) main.querySelector("form[role=search]")?.reset();
  if (turned || moved) scrollTo(0, top);
  if (!turned) return;
  // A link to a search leads to its results.
  if (!top && main.querySelector(".chip")) main.querySelector("#incidents").scrollIntoView();
  (document.getElementById(focused) ?? main.querySelector(".gate input") ?? main).focus({ preventScroll: true });
}

function tell(className, textContent) {
  if (state.textContent !== textContent) set(state, { className, textContent });
}

const markStale = () => tell("down", answered ? `stale: no answer since ${stamp(answered).slice(11)} UTC` : "stale: no answer from the controller");

function showFailure(error) {
  if (error.status === 401) {
    clearTimeout(staleTimer);
    tell("", "");
    leave.hidden = true;
    return draw("sign-in", signInView(refresh));
  }
  const isOurFault = error.status < 500;
  if (isOurFault) markLive();
  else markStale();
  // What is on the screen may stay only under its own address.
  if (isOurFault || shown.hash !== location.hash || shown.page !== route().page) {
    draw("problem", notice("safety", "Cannot show this.", error.status ? error.message : "The controller does not answer."));
  }
}

function markLive() {
  answered = Date.now();
  tell("up", "live");
  clearTimeout(staleTimer);
  staleTimer = setTimeout(markStale, STALE_MS);
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  try {
    await takeLinksToken();
    const { page, view } = route();
    if (page !== shown.page && !["problem", "sign-in"].includes(shown.page)) draw("loading", el("p.empty", "Loading"));
    const [status, render] = await Promise.all([ask("status"), view(Object.fromEntries(place()), refresh)]);
    if (mine !== turn) return;
    document.querySelector("#node").textContent = `${status.node} · ${status.mode} mode`;
    leave.hidden = false;
    markLive();
    draw(page, render(status));
  } catch (error) {
    if (mine !== turn) return;
    showFailure(error);
  }
  timer = setTimeout(refresh, REFRESH_MS);
}

function applyTheme(name) {
  localStorage.setItem("theme", name);
  document.documentElement.dataset.theme = name;
  theme.textContent = `Theme: ${name}`;
}

theme.onclick = () => applyTheme(THEMES[(THEMES.indexOf(localStorage.getItem("theme")) + 1) % THEMES.length]);
leave.onclick = () => {
  signOut();
  refresh();
};
addEventListener("keydown", (event) => {
  const search = main.querySelector("[name=text]");
  if (event.key !== "/" || !search || event.target.matches("input")) return;
  event.preventDefault();
  search.focus();
});
addEventListener("hashchange", refresh);
history.scrollRestoration = "manual";
applyTheme(localStorage.getItem("theme") ?? "auto");
staleTimer = setTimeout(markStale, STALE_MS);
refresh();
