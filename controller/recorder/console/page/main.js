// Holds the token, asks for data every few seconds, and shows the view that the address names.

import { incidentView } from "./incident.js";
import { overviewView } from "./overview.js";
import { address, card, el, notice, place, set } from "./parts.js";

const REFRESH_MS = 3000;
const main = document.querySelector("main");
const state = document.querySelector("#link");
let timer, turn = 0, shown;

// The token comes after the #, which a browser sends nowhere, and is taken out of the history.
function takeToken() {
  const { token, ...rest } = Object.fromEntries(place());
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", address(rest));
  }
  return rest;
}

async function ask(path, parameters = {}) {
  const headers = { Authorization: `Bearer ${encodeURI(sessionStorage.getItem("token"))}` };
  const response = await fetch(`api/${path}?${address(parameters).slice(1)}`, { headers });
  if (!response.ok) throw set(new Error(await response.text()), { status: response.status });
  return response.json();
}

function tokenForm() {
  const input = set(el("input"), { type: "password", placeholder: "Token", ariaLabel: "Token", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", input.value.trim());
    refresh();
  };
  const hint = el("p", "Run ", el("code", "kipper console"), " on the server for a link, or enter its token.");
  return el("div.gate", card("Sign in", hint, set(el("form", input, el("button", "Open")), { onsubmit })));
}

// Drawing again would drop a selection, so it waits for news and for the reader to let go.
function show(view, ...data) {
  const [where, what] = [location.hash, JSON.stringify(data)];
  const moved = shown?.where !== where || shown.view !== view;
  if (!moved && (shown.what === what || !getSelection().isCollapsed)) return;
  const unfolded = moved ? [] : [...main.querySelectorAll("details[open]")].map((each) => each.id);
  main.replaceChildren(view(...data));
  for (const id of unfolded) set(document.getElementById(id) ?? {}, { open: true });
  if (moved) scrollTo(0, 0);
  shown = { where, what, view };
}

const problemView = (text) => notice("safety", "Cannot show this.", text);

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const { incident, period, ...filter } = takeToken();
  try {
    const questions = incident
      ? [ask(`incidents/${encodeURIComponent(incident)}`)]
      : [ask("overview", { period }), ask("incidents", filter)];
    const [status, ...answers] = await Promise.all([ask("status"), ...questions]);
    if (mine !== turn) return;
    document.querySelector("#node").textContent = `${status.node} · ${status.mode} mode`;
    set(state, { className: "up", textContent: "live" });
    if (incident) show(incidentView, ...answers);
    else show(overviewView, status, ...answers);
  } catch (error) {
    if (mine !== turn) return;
    set(state, { className: "down", textContent: error.status ? "" : "no answer from the controller" });
    if (error.status === 401) return show(tokenForm);
    if (error.status) show(problemView, error.message);
  }
  timer = setTimeout(refresh, REFRESH_MS);
}

addEventListener("hashchange", refresh);
refresh();
