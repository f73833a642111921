// Gradio runs this with `element`, `trigger` and `watch` in scope.
element.addEventListener("click", ({ target }) => {
  const button = target.closest("button"), { action, subject = "", sample, copy } = button?.dataset ?? {};
  const inputs = button?.closest(".ask")?.querySelectorAll("input") ?? [];
  const answers = Object.fromEntries(Array.from(inputs, (one) => [one.name, one.type === "checkbox" ? one.checked : one.value]));
  if (action) trigger("click", { action, subject, answers });
  if (sample) trigger("select", { sample });
  if (copy) navigator.clipboard?.writeText(copy);
});
element.addEventListener("keydown", ({ target, key }) => key === "Enter" && target.matches(".ask input") && target.closest(".ask").querySelector("button").click());
element.addEventListener("change", ({ target }) => target.dataset.choice && trigger("click", { action: target.dataset.choice, subject: target.value }));
// On a narrow screen, or beside a long form, a new result or a new error would be out of sight.
const newest = () => element.querySelector("[data-result]");
let last, lastProblem;
watch("value", () => {
  const name = newest()?.dataset.result, isSameShelf = name && last?.split("|")[0] === name.split("|")[0];
  const top = newest()?.getBoundingClientRect().top, problem = element.querySelector(".problem");
  if (isSameShelf && name !== last && (top < 0 || top > innerHeight / 2)) newest().scrollIntoView({ behavior: "smooth" });
  if (problem && problem.textContent !== lastProblem && !problem.closest(".buttons")) setTimeout(() => problem.scrollIntoView({ block: "center" }), 100);
  [last, lastProblem] = [name, problem?.textContent];
});
// A video that is added to the page later ignores its muted attribute.
element.addEventListener("loadstart", ({ target }) => { target.muted = target.defaultMuted; }, true);
// Enlarging must not blur a sprite's pixels.
element.addEventListener("load", ({ target }) => {
  const isSprite = target.naturalWidth <= 96 && target.clientWidth >= 2 * target.naturalWidth;
  target.parentElement.style.imageRendering = isSprite || target.closest(".previews") && target.clientWidth >= 2 * target.naturalWidth ? "pixelated" : "";
}, true);
