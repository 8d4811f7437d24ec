// Brings the page up to date by changing only what differs, so that focus, selection, scroll and unfolded parts stay.

const HANDLERS = ["onclick", "onsubmit"];

const keyOf = (node) => `${node.nodeName}#${node.id}.${node.classList?.[0]}`;

function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    // The page's policy allows a style as a property, and not as an attribute.
    if (name === "style") old.style.cssText = next.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = next[name];
  morph(old, [...next.childNodes]);
}

export function morph(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), keyOf);
  const nodes = wanted.map((next) => {
    const old = spare.get(keyOf(next))?.pop();
    if (old) update(old, next);
    return old ?? next;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let cursor = parent.firstChild;
  for (const node of nodes) {
    if (node === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}
