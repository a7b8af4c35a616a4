// Making and updating elements. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "rect"]);
const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown", "onpointermove"];

// Control characters, and the marks that would reorder the text around them.
const UNSEEN = /(?![\n\t]|\r\n)[\p{Cc}\p{Bidi_Control}]/gu;

/** `text`, with a visible stand-in for each character that would act and not show. */
function visible(text) {
  return text.replace(UNSEEN, (character) => {
    const code = character.codePointAt(0);
    return code < 0x20 ? String.fromCodePoint(0x2400 + code) : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}

/** Nodes for `children`, which may nest. Null, false and empty strings are left out. */
function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(visible(String(child)))));
}

/** An element: `h("a.button.quiet", { href }, "text")`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length > 0) element.classList.add(...classes);
  element.append(...nodes(rest));
  return element;
}

/**
 * Gives `parent` these children, changing what is there in place so that focus and selection survive.
 * Elements with a `data-key` are matched by it, and the others by position.
 */
export function patch(parent, ...children) {
  const keyOf = (node) => node.dataset?.key;
  const old = [...parent.childNodes];
  const keyed = new Map(old.filter(keyOf).map((node) => [keyOf(node), node]));
  const unkeyed = old.filter((node) => !keyOf(node));

  const wanted = nodes(children).map((fresh) => {
    const match = keyOf(fresh) ? keyed.get(keyOf(fresh)) : unkeyed.shift();
    keyed.delete(keyOf(fresh));
    return match?.nodeName === fresh.nodeName ? update(match, fresh) : fresh;
  });
  const kept = new Set(wanted);
  old.filter((node) => !kept.has(node)).forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, fresh) {
  if (node instanceof Text) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // What the reader has unfolded stays so.
    if (name === "open" || node.getAttribute(name) === value) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  HANDLERS.forEach((name) => (node[name] = fresh[name]));
  patch(node, ...fresh.childNodes);
  return node;
}
