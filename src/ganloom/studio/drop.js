// Uploads files and whole folders. Gradio runs this with `element`, `props`, `trigger` and `upload` in scope.
const zone = element.closest(".drop-zone") ?? element.closest(".file-field"), AT_ONCE = 4;
const say = (text) => { element.querySelector("output").value = text; };

async function* filesIn(entry) {
  if (entry.isFile) return yield [entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))];
  const reader = entry.createReader();
  // Each call gives some more, until there are none.
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; )
    for (const child of some) yield* filesIn(child);
}

async function send(files) {
  const bytes = files.reduce((sum, [, file]) => sum + file.size, 0), sent = [];
  if (files.length > props.most_files || bytes > props.most_bytes) return say(props.refusal);
  const waiting = files.values();
  try {
    await Promise.all(Array.from({ length: AT_ONCE }, async () => {
      for (const [name, file] of waiting) {
        sent.push([name, (await upload(file)).path]);
        say(`${sent.length} of ${files.length}`);
      }
    }));
  } catch (error) {
    return say(`The upload failed: ${error.message}`);
  }
  say("");
  trigger("upload", { files: sent });
}

element.addEventListener("click", ({ target }) => target.closest("button")?.nextElementSibling.click());
element.addEventListener("change", ({ target }) => {
  const files = Array.from(target.files, (file) => [file.webkitRelativePath || file.name, file]);
  target.value = "";
  if (files.length) send(files);
});
zone.addEventListener("dragover", (event) => { event.preventDefault(); zone.classList.add("dragging"); });
zone.addEventListener("dragleave", () => zone.classList.remove("dragging"));
zone.addEventListener("drop", async (event) => {
  event.preventDefault();
  zone.classList.remove("dragging");
  // The items are gone after the first await.
  const items = Array.from(event.dataTransfer.items, (item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const files = [];
  for (const [entry, file] of items) {
    if (entry) for await (const found of filesIn(entry)) files.push(found);
    else if (file) files.push([file.name, file]);
  }
  send(files);
});
