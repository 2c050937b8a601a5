// Describes elements and brings the document in line with the description.
// Elements are kept from one update to the next, and with them focus, selection
// and open details. A string only ever becomes a text node or an attribute.

const SVG = "http://www.w3.org/2000/svg";
const described = new WeakMap();

// h describes an element. tag is "name.class.class". Among the props, key tells
// siblings apart, vars sets CSS variables and on... sets a handler.
export function h(tag, ...rest) {
  const first = rest[0];
  const props = first?.constructor === Object && !first.isElement ? rest.shift() : {};
  const [name, ...classes] = tag.split(".");
  if (props.class) classes.push(props.class);
  return { isElement: true, name, tag, props: { ...props, class: classes.join(" ") || null }, children: rest };
}

// render makes children the content of root. If that removes the focused
// element, focus goes to the nearest of its ancestors that is left.
export function render(root, children) {
  const ancestors = [];
  for (let e = document.activeElement; e && root.contains(e); e = e.parentElement) ancestors.push(e);
  patch(root, children);
  const heir = ancestors.find((e) => e.isConnected);
  if (heir && heir !== ancestors[0]) {
    if (heir.tabIndex < 0) heir.tabIndex = -1;
    heir.focus({ preventScroll: true });
  }
}

function patch(parent, children) {
  const old = new Map();
  for (const node of parent.childNodes) old.set(described.get(node)?.key, node);

  const repeats = new Map();
  const nodes = [];
  for (const child of children.flat(Infinity)) {
    if (child == null || child === false || child === "") continue;
    const base = child.isElement ? `${child.tag} ${child.props.key ?? ""}` : "#text";
    const n = repeats.get(base) ?? 0;
    repeats.set(base, n + 1);
    const key = `${n} ${base}`;
    const node = old.get(key) ?? create(parent, child);
    old.delete(key);
    update(node, child, key);
    nodes.push(node);
  }
  for (const node of old.values()) node.remove();
  arrange(parent, nodes);
}

function create(parent, child) {
  if (!child.isElement) return document.createTextNode("");
  const svg = child.name === "svg" || parent.namespaceURI === SVG;
  return svg ? document.createElementNS(SVG, child.name) : document.createElement(child.name);
}

function update(node, child, key) {
  const before = described.get(node)?.props ?? {};
  described.set(node, { key, props: child.props });
  if (!child.isElement) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  for (const name in { ...before, ...child.props }) {
    const value = child.props[name];
    if (value === before[name] || name === "key") continue;
    if (name === "vars") {
      for (const v in value) node.style.setProperty(`--${v}`, value[v]);
    } else if (name.startsWith("on") || name === "value") {
      if (node[name] !== value) node[name] = value;
    } else if (value == null || value === false) {
      node.removeAttribute(name);
    } else {
      node.setAttribute(name, value === true ? "" : value);
    }
  }
  patch(node, child.children);
}

// Moving an element takes its focus away, so its siblings move around it.
function arrange(parent, nodes) {
  let cursor = parent.firstChild;
  for (const node of nodes) {
    if (node !== cursor && node.contains(document.activeElement)) {
      while (node.previousSibling && cursor !== node) {
        const next = cursor.nextSibling;
        cursor.remove();
        cursor = next;
      }
    }
    if (node === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}
