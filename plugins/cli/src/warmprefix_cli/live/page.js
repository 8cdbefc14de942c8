"use strict";

const PAUSE_MS = 1000;
const PATIENCE_MS = 5000;
const clock = new Intl.DateTimeFormat([], { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
let etag = "";

function localizeTimes(page) {
  const today = new Date().toDateString();
  for (const element of page.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    element.textContent = (time.toDateString() === today ? clock : calendar).format(time);
  }
}

// Nodes that stay are changed in place and never moved, which keeps focus, selection and scroll.
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType === Node.TEXT_NODE) {
    shown.data = fresh.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  updateChildren(shown, fresh);
}

function updateChildren(shown, fresh) {
  const present = childrenByKey(shown);
  const wanted = childrenByKey(fresh);
  const kept = new Set();
  for (const [key, child] of present) {
    if (wanted.has(key)) continue;
    // A conversation that has left the list stays for as long as it is being read.
    if (child.open || child.matches?.("details:focus-within")) kept.add(child);
    else child.remove();
  }

  let next = shown.firstChild;
  for (const [key, freshChild] of wanted) {
    while (present.has(key) && kept.has(next)) next = next.nextSibling;
    const child = present.get(key) ?? freshChild;
    if (child === next) next = next.nextSibling;
    else shown.insertBefore(child, next);
    update(child, freshChild);
  }
}

// A child without a key is known by its place among those of its kind.
function childrenByKey(parent) {
  const children = new Map();
  const counts = {};
  for (const child of parent.childNodes) {
    const kind = `${child.nodeName} ${child.dataset?.key ?? ""}`;
    counts[kind] = (counts[kind] ?? 0) + 1;
    children.set(`${kind} ${counts[kind]}`, child);
  }
  return children;
}

function showStatus(words, isGone) {
  const status = document.getElementById("status");
  if (status.textContent !== words) status.textContent = words;
  document.body.classList.toggle("gone", isGone);
}

async function refresh() {
  const headers = etag ? { "If-None-Match": etag } : {};
  const reply = await fetch(location.href, { headers, cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
  if (reply.status === 401 || reply.status === 403) {
    showStatus("The proxy refuses this page's token. Open the address that it printed.", true);
    return;
  }
  if (reply.status !== 304) {
    if (!reply.ok) throw new Error(`Status ${reply.status}`);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    localizeTimes(page);
    for (const part of ["#mode", "main"]) update(document.querySelector(part), page.querySelector(part));
    document.title = page.title;
    etag = reply.headers.get("ETag") ?? "";
  }
  showStatus("Live", false);
}

async function keepRefreshing() {
  try {
    await refresh();
  } catch {
    showStatus("The proxy is not answering. These are its last figures.", true);
  }
  setTimeout(keepRefreshing, PAUSE_MS);
}

localizeTimes(document);
keepRefreshing();
