// Paints a mask over a picture. Gradio runs this with `element`, `props` and `trigger` in scope.
// The value is {picture, size, mask, of}, where the pictures are data URLs, and only painted pixels are opaque.
const part = (selector) => element.querySelector(selector);
let last = null;

function stroke(event) {
  const canvas = part("canvas"), box = canvas.getBoundingClientRect(), scale = canvas.width / box.width;
  const point = [(event.clientX - box.left) * scale, (event.clientY - box.top) * scale];
  const pen = Object.assign(canvas.getContext("2d"), {
    strokeStyle: "#f0f", lineCap: "round", lineWidth: part("input").valueAsNumber * scale,
  });
  pen.beginPath();
  pen.moveTo(...(last ?? point));
  pen.lineTo(point[0] + 0.01, point[1]);  // a line of no length would not be drawn
  pen.stroke();
  last = point;
}

function clear() {
  Object.assign(part("canvas"), { width: part("img").naturalWidth, height: part("img").naturalHeight });
  props.value = { ...props.value, mask: null };
}

setTimeout(() => trigger("expand"));  // asks for the first picture, so that the form need not wait for it
element.addEventListener("load", clear, true);
element.addEventListener("click", ({ target }) => target.matches("button") && (clear(), trigger("input")));
element.addEventListener("pointerdown", (event) => {
  if (!event.target.matches("canvas")) return;
  event.target.setPointerCapture(event.pointerId);
  stroke(event);
});
element.addEventListener("pointermove", (event) => last && stroke(event));
element.addEventListener("lostpointercapture", () => {
  if (last) props.value = { ...props.value, mask: part("canvas").toDataURL() };
  if (last) trigger("input");
  last = null;
});
