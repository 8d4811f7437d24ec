// Holds the token, and asks the controller with it. Storage is the origin's own, so other tabs share it and other ports do not.

import { address, card, el, notice, place, set } from "./parts.js";

const PATIENCE_MS = 20_000;
// Why the last token that was offered was not taken.
let refusal = "";

export async function request(path, parameters = {}, token = localStorage.getItem("token") ?? "") {
  const headers = { Authorization: `Bearer ${encodeURI(token)}` };
  const response = await fetch(`api/${path}?${address(parameters).slice(1)}`, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw set(new Error(await response.text()), { status: response.status });
  return response;
}

export const ask = async (path, parameters) => (await request(path, parameters)).json();

// A token replaces the one that is held only once it is known to work.
async function offer(token, ifWrong) {
  try {
    await request("incidents", { limit: 1 }, token);
    localStorage.setItem("token", token);
    refusal = "";
  } catch (error) {
    if (error.status !== 401) throw error;
    refusal = ifWrong;
  }
}

// A link has its token after the #, which a browser sends nowhere. Without it, the address can be shared.
export async function takeLinksToken() {
  const token = place().get("token");
  if (!token) return;
  await offer(token, "The link's token is wrong, or has been replaced.");
  history.replaceState(null, "", address({ ...Object.fromEntries(place()), token: "" }));
}

export function signOut() {
  localStorage.removeItem("token");
  refusal = "";
}

export function signInView(refresh) {
  const onsubmit = async (event) => {
    event.preventDefault();
    // People paste the whole link too.
    const token = event.target.token.value.trim().replace(/^.*token=/, "");
    await offer(token, "That token is wrong.").catch(() => (refusal = "The controller does not answer."));
    refresh();
  };
  const cause = refusal || (localStorage.getItem("token") && "The token that this browser holds has been replaced.");
  return el("div.gate", card("Sign in",
    el("p", "Run ", el("code", "kipper console"), " on the server for a link, or enter its token."),
    set(el("form", set(el("input"), { type: "password", name: "token", placeholder: "Token", ariaLabel: "Token", required: true }), el("button.main", "Open")), { onsubmit }),
    cause && set(notice("safety", "Not signed in.", cause), { role: "alert" })));
}
