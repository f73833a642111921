// The picture follows the sliders. Gradio runs this with `element`, `server`, `trigger` and `watch` in scope.
// One frame is asked for at a time, and always for where the sliders are by then, so none waits in a queue.
const part = (selector) => element.querySelector(selector);
let isDrawing = false, isStale = false, version = null;

function asked() {
  const [truncation, ...directions] = Array.from(element.querySelectorAll("[type=range]"), (input) => input.valueAsNumber);
  const seed = Math.trunc(part("[name=seed]").valueAsNumber) || 0;
  const { key, start } = part("[data-key]").dataset;
  const isOwnSeed = part("[name=seed]").value === part("[name=seed]").defaultValue;
  return { key, version, place: { seed, start: (isOwnSeed && start) || null, truncation, directions } };
}

async function draw() {
  isStale = true;
  if (isDrawing) return;
  isDrawing = true;
  while (isStale && part("[data-key]")) {
    isStale = false;
    const question = asked(), answer = await server.frame(question).catch(() => null);
    if (question.key !== part("[data-key]")?.dataset.key) continue;
    if (answer?.picture) [part("img").src, part("img").dataset.shows] = [answer.picture, JSON.stringify(question.place)];
    if (question.version === version) version = answer?.version ?? null;
    part(".below").innerHTML = answer?.below ?? '<p class="problem" role="alert">The studio does not answer. Reload the page.</p>';
  }
  isDrawing = false;
}

function showValues() {
  for (const input of element.querySelectorAll("[type=range]")) input.nextElementSibling.value = input.valueAsNumber.toFixed(2);
}

element.addEventListener("input", () => { showValues(); draw(); });
element.addEventListener("click", ({ target }) => {
  const step = target.closest("button")?.dataset.step;
  if (step === "keep") return trigger("select", { asked: asked() });
  if (step === "shuffle") [part("[name=seed]").value, version] = [Math.floor(Math.random() * 1e6), null];
  if (step === "reset") for (const input of element.querySelectorAll("[type=range]")) input.value = input.dataset.usual;
  if (step) { showValues(); draw(); }
});
function begin() {
  for (const input of element.querySelectorAll("input")) input.value = input.defaultValue;
  version = null;
  showValues();
  draw();
}
watch("value", begin);
begin();
