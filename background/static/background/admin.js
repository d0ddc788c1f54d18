// A page that updates itself gets the sign-in form once its session has ended. Show that instead of a piece of it.
document.addEventListener("htmx:beforeSwap", (event) => {
  if (new URL(event.detail.xhr.responseURL).pathname.endsWith("/login/")) {
    event.detail.shouldSwap = false;
    location.reload();
  }
});

// A routine's step shows the parameters of the process that is chosen.
document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-shows-parameters]")) {
    for (const group of target.closest("tr").querySelectorAll("[data-parameters-of]")) {
      group.hidden = group.dataset.parametersOf !== target.value;
    }
  }
});
