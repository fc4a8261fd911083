// Keeps the page current, and filters the table. All markup comes from the
// server: each element marked data-live is replaced by its namesake in a fresh copy.

const byId = (id) => document.getElementById(id);

// --- Updates

// What the server last sent for each live element. The element itself will not
// do for comparing, since filtering and opening details change it.
const sent = new Map([...document.querySelectorAll("[data-live]")].map((live) => [live.id, live.innerHTML]));

function replace(live, fresh) {
  const focused = live.contains(document.activeElement) && document.activeElement.id;
  const open = [...live.querySelectorAll("details[open]")].map((details) => details.id);
  const scrolled = byId("graph")?.scrollLeft;
  live.replaceChildren(...fresh.childNodes);
  for (const id of open) byId(id)?.setAttribute("open", "");
  if (scrolled) byId("graph")?.scrollTo(scrolled, 0);
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

async function update() {
  const response = await fetch(location.pathname);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  for (const fresh of page.querySelectorAll("[data-live]")) {
    if (sent.get(fresh.id) !== fresh.innerHTML) {
      sent.set(fresh.id, fresh.innerHTML);
      replace(byId(fresh.id), fresh);
    }
  }
  filter();
}

// Updates run one after another, so that an older page never lands on a newer
// one. A failed fetch needs no handling: the stream of changes fails with it.
let updates = Promise.resolve();
let queued = false;
function requestUpdate() {
  if (queued) return;
  queued = true;
  updates = updates.then(() => {
    queued = false;
    return update().catch(() => {});
  });
}

// A browser allows six connections to a server, so a hidden tab gives its own back.
let changes;
function listen() {
  changes?.close();
  if (document.hidden) return;
  changes = new EventSource("/changes");
  changes.onmessage = () => {
    byId("stopped").hidden = true;
    requestUpdate();
  };
  changes.onerror = () => {
    byId("stopped").hidden = false;
  };
}
document.addEventListener("visibilitychange", listen);
listen();

// Ages move on while nothing changes. Selected text is left alone for copying.
setInterval(() => document.hidden || String(getSelection()) || requestUpdate(), 15_000);

// --- Filter

const box = byId("filter");

function filter() {
  if (!box) return;
  const tone = document.querySelector("[name=show]:checked").value;
  const words = box.value.toLowerCase().split(/\s+/);
  const rows = [...document.querySelectorAll("tr[data-tone]")];
  for (const row of rows) {
    const text = `${row.textContent} ${row.dataset.text}`.toLowerCase();
    row.hidden = (tone !== "" && row.dataset.tone !== tone) || !words.every((word) => text.includes(word));
  }
  byId("no-match").hidden = rows.length === 0 || rows.some((row) => !row.hidden);
}

if (box) {
  // The filter is kept in the address, for the way back and for bookmarks.
  const query = new URLSearchParams(location.search);
  box.value = query.get("q") ?? "";
  for (const choice of document.getElementsByName("show")) {
    if (choice.value === query.get("show")) choice.checked = true;
  }
  filter();

  document.addEventListener("input", () => {
    const values = { q: box.value, show: document.querySelector("[name=show]:checked").value };
    const search = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
    history.replaceState(null, "", search ? `?${search}` : location.pathname);
    filter();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== box && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      box.focus();
    } else if (event.key === "Enter" && event.target === box) {
      document.querySelector("tr[data-tone]:not([hidden]) a")?.click();
    }
  });
}
