// Gradio runs this with `element`, `trigger` and `watch` in scope.
element.addEventListener("click", ({ target }) => {
  const { action, subject = "", sample, copy } = target.closest("button")?.dataset ?? {};
  if (action) trigger("click", { action, subject });
  if (sample) trigger("select", { sample });
  if (copy) navigator.clipboard?.writeText(copy);
});
element.addEventListener("change", ({ target }) => trigger("click", { action: target.dataset.choice, subject: target.value }));
// On a narrow screen, or below a long form, a new result would be out of sight.
const newest = () => element.querySelector("[data-result]");
let last;
watch("value", () => {
  const name = newest()?.dataset.result, isSameShelf = name && last?.split("|")[0] === name.split("|")[0];
  const top = newest()?.getBoundingClientRect().top;
  if (isSameShelf && name !== last && (top < 0 || top > innerHeight / 2)) newest().scrollIntoView({ behavior: "smooth" });
  last = name;
});
// The page's address names the open runs, so that a reload or a bookmark comes back to them.
watch("value", () => {
  const runs = element.querySelector("[data-runs]")?.dataset.runs, address = new URL(location);
  if (runs === undefined) return;
  runs ? address.searchParams.set("runs", runs) : address.searchParams.delete("runs");
  history.replaceState(history.state, "", address);
});
// A video that is added to the page later ignores its muted attribute.
element.addEventListener("loadstart", ({ target }) => { target.muted = target.defaultMuted; }, true);
// Enlarging must not blur a sprite's pixels.
element.addEventListener("load", ({ target }) => {
  target.parentElement.style.imageRendering = target.clientWidth >= 2 * target.naturalWidth ? "pixelated" : "";
}, true);
