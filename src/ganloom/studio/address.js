// Keeps the page's address in step with what it shows, so that Back, a reload and a bookmark return there.
// Gradio runs this with `trigger` in scope. The visible tab names its state in data-address attributes.
let hasActed = false;  // since the last entry in the history. Without that, the page is only catching up.
for (const type of ["click", "change"]) document.addEventListener(type, () => { hasActed = true; }, true);
addEventListener("popstate", () => {
  hasActed = false;
  trigger("click", { query: location.search });
});
setInterval(() => {
  const tab = Array.from(document.querySelectorAll(".tabitem[id]")).find((tab) => tab.offsetParent);
  if (!tab || !element.querySelector("[data-arrived]")) return;
  const query = new URLSearchParams({ tab: tab.id }), before = new URLSearchParams(location.search);
  for (const { dataset } of tab.querySelectorAll("[data-address]"))
    for (const [name, value] of Object.entries(JSON.parse(dataset.address))) if (value) query.set(name, value);
  if (before.has("__theme")) query.set("__theme", before.get("__theme"));
  if (`${query}` === `${before}`) return;
  history[hasActed ? "pushState" : "replaceState"](history.state, "", `?${query}`);
  if (["tab", "runs"].some((name) => query.get(name) !== before.get(name))) scrollTo(0, 0);
  hasActed = false;
}, 100);
