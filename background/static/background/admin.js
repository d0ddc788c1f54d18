// A page that updates itself gets the sign-in form once its session has ended. Show that instead of a piece of it.
document.addEventListener("htmx:beforeSwap", (event) => {
  if (new URL(event.detail.xhr.responseURL).pathname.endsWith("/login/")) {
    event.detail.shouldSwap = false;
    location.reload();
  }
});

// A link or button that is replaced between the press and the release loses the click, so that poll is passed over.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.target.matches("[hx-trigger^=every]:active")) detail.shouldSwap = false;
});

// A routine's step shows the parameters of the process that is chosen.
document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-shows-parameters]")) {
    for (const group of target.closest("tr").querySelectorAll("[data-parameters-of]")) {
      group.hidden = group.dataset.parametersOf !== target.value;
    }
  }
});

// The second half of a double click would send a form again. The guard lapses, since a download leaves the page open.
const SENT_GUARD_MS = 10_000;
let lastSent = null;
window.addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.getAttribute("method")?.toLowerCase() !== "post") return;
  const content = JSON.stringify([...new FormData(event.target, event.submitter)]);
  const isRepeat = lastSent?.form === event.target && lastSent.content === content;
  if (isRepeat && event.timeStamp - lastSent.at < SENT_GUARD_MS) event.preventDefault();
  else lastSent = { form: event.target, content, at: event.timeStamp };
});
window.addEventListener("pageshow", () => (lastSent = null));
