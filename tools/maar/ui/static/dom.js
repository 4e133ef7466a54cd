// Builds and updates elements. Strings only ever become text nodes, so users' text stays text.

/** `h("a.big", {href}, ...children)`. Attributes are optional, and false or null ones left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  const { style, class: more, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length || more) element.className = [...classes, more].filter(Boolean).join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);
  for (const child of rest.flat(Infinity)) {
    if (child != null && child !== false) element.append(child);
  }
  return element;
}

/** Gives `parent` these children, and keeps the elements that it can: focus and scrolling stay. */
export function update(parent, children) {
  const keyOf = (node) => node.dataset?.key;
  const keyed = new Map([...parent.children].filter(keyOf).map((each) => [keyOf(each), each]));
  const wanted = new Set(children.map(keyOf));
  for (const [key, element] of keyed) if (!wanted.has(key)) element.remove();
  let next = parent.firstChild;
  for (const child of children) {
    const old = keyOf(child) ? keyed.get(keyOf(child)) : next && !keyOf(next) && next;
    const kept = old?.nodeName === child.nodeName ? patch(old, child) : child;
    keyed.delete(keyOf(child));
    if (kept === next) next = next.nextSibling;
    else parent.insertBefore(kept, next);
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

function patch(old, fresh) {
  // An element with a stamp is kept as it is while the stamp stays the same.
  const stamp = fresh.dataset?.stamp;
  if (stamp ? stamp === old.dataset.stamp && old.firstChild : old.isEqualNode(fresh)) return old;
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = fresh.data;
    return old;
  }
  const names = new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()]);
  if (old.nodeName === "DETAILS") names.delete("open");
  for (const name of names) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    // The content policy refuses a style attribute, but not the same styles set as a property.
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  update(old, [...fresh.childNodes]);
  if (["INPUT", "SELECT"].includes(old.nodeName) && old !== document.activeElement) {
    old.value = old.querySelector("[selected]")?.value ?? old.getAttribute("value") ?? "";
  }
  return old;
}
