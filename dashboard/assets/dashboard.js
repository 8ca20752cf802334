// Every page works without this script. It adds the live refresh, selection of a whole page of
// jobs, and a dialog for confirmations and progress.

const REFRESH_INTERVAL_MS = 5000;
const REFRESH_TIMEOUT_MS = 30000;
const NOTICE_DURATION_MS = 8000;

const main = document.querySelector("main");
const dialog = document.querySelector("dialog");
const liveButton = document.getElementById("live");
const staleBanner = document.getElementById("stale");
const notice = document.getElementById("notice");

// A form's id property is shadowed by its field of that name.
const getID = (node) => node.getAttribute?.("id") ?? null;

// Updates current in place, so that focus, checkboxes, typed text and scroll positions survive.
// Elements are paired by ID, so a checked box never moves to another job.
function patchNode(current, incoming) {
  if (current.nodeType !== Node.ELEMENT_NODE) {
    if (current.nodeValue !== incoming.nodeValue) current.nodeValue = incoming.nodeValue;
    return;
  }
  for (const name of current.getAttributeNames()) {
    if (!incoming.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of incoming.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
  const incomingIDs = new Set([...incoming.children].map(getID));
  const childrenByID = new Map();
  for (const child of [...current.children].filter(getID)) {
    if (incomingIDs.has(getID(child))) childrenByID.set(getID(child), child);
    else child.remove();
  }
  let cursor = current.firstChild;
  const removeCursor = () => {
    const removed = cursor;
    cursor = cursor.nextSibling;
    removed.remove();
  };
  for (const child of [...incoming.childNodes]) {
    let match = childrenByID.get(getID(child));
    if (match) {
      while (!getID(cursor)) removeCursor();
    } else if (cursor && !getID(cursor) && !getID(child)) {
      match = cursor;
    }
    if (match?.nodeName !== child.nodeName) {
      current.insertBefore(child, cursor);
      continue;
    }
    if (match === cursor) cursor = cursor.nextSibling;
    else current.insertBefore(match, cursor);
    patchNode(match, child);
  }
  while (cursor) removeCursor();
}

async function fetchPage(options) {
  const response = await fetch(location.href, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, page };
}

function showPage(page) {
  patchNode(main, page.querySelector("main"));
  document.title = page.title;
  staleBanner.hidden = true;
  updateControls();
}

// Incremented by each change, so that a refresh that started before it is discarded.
let changeCount = 0;

async function refreshPage() {
  const startChangeCount = changeCount;
  let problem = "The dashboard is unreachable";
  try {
    const { response, page } = await fetchPage({ signal: AbortSignal.timeout(REFRESH_TIMEOUT_MS) });
    if (changeCount !== startChangeCount) return;
    // An outage must not discard the selection, so the last data stays on the page.
    if (page.querySelector("main#main") && !response.redirected && response.status < 500) return showPage(page);
    problem = page.querySelector("#error h1")?.textContent ?? `The refresh failed with status ${response.status}`;
    if (response.redirected) problem = "The refresh was redirected, so you may need to sign in again";
  } catch {
    // The banner reports it.
  }
  staleBanner.textContent = `${problem}. This page may be out of date.`;
  staleBanner.hidden = main.querySelector("#error") !== null;
}

const isLive = () => main.hasAttribute("data-live") && liveButton.ariaPressed === "true";

async function runRefreshLoop() {
  if (isLive() && !document.hidden && !dialog.open) await refreshPage();
  setTimeout(runRefreshLoop, REFRESH_INTERVAL_MS);
}

const listJobCheckboxes = () => [...main.querySelectorAll("input[form=selection]")];

function updateControls() {
  liveButton.hidden = !main.hasAttribute("data-live");
  const form = document.getElementById("selection");
  if (!form) return;
  const checkboxes = listJobCheckboxes();
  const selectedCount = checkboxes.filter((checkbox) => checkbox.checked).length;
  const pageCheckbox = document.getElementById("select-page");
  pageCheckbox.checked = selectedCount === checkboxes.length;
  pageCheckbox.indeterminate = selectedCount > 0 && !pageCheckbox.checked;
  form.querySelector("output").textContent = selectedCount > 0 ? `${selectedCount} selected` : "";
  for (const button of form.querySelectorAll("button")) button.disabled = selectedCount === 0;
}

function removeNoticeParameters(href) {
  const url = new URL(href);
  for (const name of ["notice", "changed", "skipped"]) url.searchParams.delete(name);
  url.searchParams.sort();
  url.hash = "";
  return url.href;
}

let noticeTimer;

function showNotice(text) {
  notice.textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.replaceChildren(), NOTICE_DURATION_MS);
}

let isSubmitting = false;

// Posts a form. The reply is a panel for the dialog, or a redirect once the change is done.
async function submitChange(form, submitter) {
  if (isSubmitting) return;
  isSubmitting = true;
  const wasDialogOpen = dialog.open;
  const body = new URLSearchParams(new FormData(form, submitter));
  const { response, page } = await fetchPage({ method: "POST", body }).catch(() => ({}));
  isSubmitting = false;
  changeCount++;
  const panel = page?.querySelector("main > .panel");
  if (response?.redirected) {
    if (removeNoticeParameters(response.url) !== removeNoticeParameters(location.href)) return location.assign(response.url);
    dialog.close();
    for (const checkbox of listJobCheckboxes()) checkbox.checked = false;
    showPage(page);
    showNotice(page.getElementById("notice").textContent);
  } else if (!panel) {
    dialog.close();
    showNotice(`The request failed${response ? ` with status ${response.status}` : ""}. Check whether the change was applied.`);
  } else if (wasDialogOpen && !dialog.open && response.ok) {
    showNotice("Stopped. The remaining jobs are unchanged.");
    await refreshPage();
  } else {
    if (dialog.open) {
      patchNode(dialog.firstChild, panel); // keeps the focus on Stop
    } else {
      dialog.replaceChildren(panel);
      dialog.showModal();
    }
    const continueButton = dialog.querySelector("[data-continue]");
    if (continueButton) await submitChange(continueButton.form, continueButton);
  }
}

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  submitChange(event.target, event.submitter);
});

document.addEventListener("change", ({ target }) => {
  if (target.id === "select-page") {
    for (const checkbox of listJobCheckboxes()) checkbox.checked = target.checked;
  }
  updateControls();
});

dialog.addEventListener("click", (event) => {
  if (!event.target.closest("[data-close]")) return;
  event.preventDefault();
  dialog.close();
});

liveButton.addEventListener("click", () => {
  liveButton.ariaPressed = String(liveButton.ariaPressed !== "true");
  if (isLive()) refreshPage();
});

document.addEventListener("visibilitychange", () => {
  if (isLive() && !document.hidden) refreshPage();
});

if (notice.textContent) {
  showNotice(notice.textContent);
  history.replaceState(null, "", removeNoticeParameters(location.href));
}
updateControls();
setTimeout(runRefreshLoop, REFRESH_INTERVAL_MS);
