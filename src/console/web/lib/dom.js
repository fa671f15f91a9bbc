// Draws the page from a description of it, and changes only what differs. So an update takes away neither the focus
// nor a selection nor what is being typed. A string is always text: nothing here parses markup.

/** @typedef {Record<string, any>} Props */
/** @typedef {View | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */

const SVG = "http://www.w3.org/2000/svg";
const TEXT = "#text";

class View {
  /** @type {any} */ node;
  /** @type {any} */ memory;
  /** @type {Map<string, View>} */ drawn = new Map();

  /** @param {string} selector @param {Props} props @param {Children | ((memory: any) => Child)} content */
  constructor(selector, props, content) {
    this.selector = selector;
    this.props = props;
    this.content = content;
  }
}

/**
 * An element, such as `h("a.button", { href }, "Open")`. Beside attributes and `on…` handlers, props may be `key`,
 * which tells it from its siblings, and `--name`, a variable for the style sheet.
 * @param {string} selector @param {Props | Child} [first] @param {Children} rest
 */
export function h(selector, first, ...rest) {
  const hasProps = first?.constructor === Object;
  return hasProps
    ? new View(selector, /** @type {Props} */ (first), rest)
    : new View(selector, {}, [/** @type {Child} */ (first), rest]);
}

/**
 * An element whose content has a memory of its own, for as long as it stays on the page.
 * @template T
 * @param {string} selector @param {T} memory @param {(memory: T) => Child} content @param {Props} [props]
 */
export function stateful(selector, memory, content, props = {}) {
  return Object.assign(new View(selector, props, content), { memory });
}

/** @type {Set<() => void>} */
const roots = new Set();
let isDue = false;

/** Keeps `node` showing `content`. @param {Element} node @param {() => Child} content */
export function mount(node, content) {
  const root = Object.assign(new View("", {}, content), { node });
  roots.add(() => fill(root, root.drawn));
  redraw();
}

/** Event handlers need not call it. */
export function redraw() {
  if (!isDue) requestAnimationFrame(drawNow);
  isDue = true;
}

export function drawNow() {
  isDue = false;
  for (const draw of roots) draw();
}

/** @param {View} parent @param {Map<string, View>} before */
function fill(parent, before) {
  const { node, content, memory } = parent;
  parent.drawn = identify(typeof content === "function" ? [content(memory)] : content);
  // Removing first means that what stays is seldom moved, which would blur it.
  for (const [identity, old] of before) if (!parent.drawn.has(identity)) old.node.remove();
  /** @type {Node | undefined} */
  let previous;
  for (const [identity, view] of parent.drawn) {
    update(view, before.get(identity), node);
    const place = previous ? previous.nextSibling : node.firstChild;
    if (view.node !== place) node.insertBefore(view.node, place);
    previous = view.node;
  }
}

/** A child is known by its selector, its key and its place among those that have the same. @param {Children} children */
function identify(children) {
  /** @type {Map<string, View>} */
  const views = new Map();
  /** @type {Map<string, number>} */
  const seen = new Map();
  /** @param {Child} child */
  const add = (child) => {
    if (Array.isArray(child)) return child.forEach(add);
    if (!child && child !== 0) return;
    const view = child instanceof View ? child : new View(TEXT, { text: String(child) }, []);
    const name = `${view.selector} ${view.props.key}`;
    const place = seen.get(name) ?? 0;
    seen.set(name, place + 1);
    views.set(`${place} ${name}`, view);
  };
  add(children);
  return views;
}

/** @param {View} view @param {View | undefined} old @param {Element} parent */
function update(view, old, parent) {
  if (view.selector === TEXT) {
    view.node = old?.node ?? new Text();
    if (view.props.text !== old?.props.text) view.node.data = view.props.text;
    return;
  }
  view.node = old?.node ?? create(view.selector, parent);
  view.memory = old?.memory ?? view.memory;
  // Children come first, since a list's value is one of them.
  fill(view, old?.drawn ?? new Map());
  for (const name in { ...old?.props, ...view.props }) {
    if (name !== "key" && view.props[name] !== old?.props[name]) set(view.node, name, view.props[name]);
  }
}

/** @param {string} selector @param {Element} parent */
function create(selector, parent) {
  const [tag, ...classes] = selector.split(".");
  const isDrawing = tag === "svg" || parent.namespaceURI === SVG;
  const node = isDrawing ? document.createElementNS(SVG, tag) : document.createElement(tag);
  node.classList.add(...classes);
  return node;
}

/** @param {any} node @param {string} name @param {any} value */
function set(node, name, value) {
  if (name.startsWith("on")) {
    node[name] = value && ((/** @type {Event} */ event) => void (redraw(), value(event)));
  } else if (name.startsWith("--")) {
    node.style.setProperty(name, value ?? "");
  } else if (name === "value") {
    if (node !== document.activeElement) node.value = value ?? "";
  } else if (value === undefined || value === null || (value === false && !name.startsWith("aria-"))) {
    node.removeAttribute(name);
  } else {
    node.setAttribute(name, value);
  }
}
