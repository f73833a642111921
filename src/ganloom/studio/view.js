// Gradio runs this with `element` and `trigger` in scope.
element.addEventListener("click", ({ target }) => {
  const action = target.closest("[data-action]"), copy = target.closest("[data-copy]");
  if (action) trigger("click", { action: action.dataset.action, subject: action.dataset.subject ?? "" });
  if (copy) navigator.clipboard?.writeText(copy.dataset.copy);
});
// A video that is added to the page later ignores its muted attribute.
element.addEventListener("loadstart", ({ target }) => { target.muted = target.defaultMuted; }, true);
// Enlarging must not blur a sprite's pixels.
element.addEventListener("load", ({ target }) => {
  target.parentElement.style.imageRendering = target.clientWidth >= 2 * target.naturalWidth ? "pixelated" : "";
}, true);
