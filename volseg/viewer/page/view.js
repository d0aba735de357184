// One view: a picture from the server, under marks that are drawn here.
"use strict";

volseg.components.view = {
  props: ["view"],
  setup({ view }) {
    const CLICK_PIXELS = 4, CORNER_SHARE = 0.14;
    const AXIS_COLOURS = ["#eb6969", "#6ec878", "#6ea0f5"];
    const { scan, ui, stamps, probe } = Vue.inject("state"), { act, ask, paced } = volseg;
    const area = Vue.ref(), canvas = Vue.ref(), size = Vue.shallowRef(null), marks = Vue.shallowRef({});
    const pointer = Vue.shallowRef(null), strokes = Vue.reactive([]), isSlice = typeof view === "number";
    const brushing = Vue.computed(() => isSlice && ["paint", "erase"].includes(ui.value.tool));
    let held = null, drag = null;

    const refresh = paced(async () => {
      const asked = size.value;
      if (!asked) return;
      const frame = await ask("frame", view, asked, held?.size === asked ? held.edition : null);
      const picture = frame.picture && (await createImageBitmap(new Blob([frame.picture])));
      if (picture && canvas.value) {
        Object.assign(canvas.value, { width: picture.width, height: picture.height });
        canvas.value.getContext("2d").drawImage(picture, 0, 0);
        canvas.value.dataset.edition = frame.edition;
      }
      picture?.close();
      [held, marks.value] = [{ size: asked, edition: frame.edition }, frame.marks];
    });
    volseg.onResize(area, (width, height) => (size.value = width && height ? [width, height] : null));
    Vue.watch([size, () => stamps.value[view]], () => refresh());

    const at = (event) => {
      const box = area.value.getBoundingClientRect();
      return [event.clientX - box.left, event.clientY - box.top];
    };
    const look = paced(async (...place) => {
      const found = await ask("probe", view, size.value, ...place);
      if (pointer.value) probe.value = found;
    });
    const sendDrag = paced(
      (...values) => act("drag", view, size.value, ...values),
      ([, , , right, down], [how, x, y, more, lower]) => [how, x, y, right + more, down + lower],
    );
    const sendScroll = paced(
      (...values) => act("scroll", view, size.value, ...values),
      ([, , notches], [x, y, more, zooming]) => [x, y, notches + more, zooming],
    );

    function press(event) {
      const place = at(event), selecting = event.ctrlKey || event.metaKey;
      area.value.setPointerCapture(event.pointerId);
      drag = { place, button: event.button, how: "plain", moved: false, stroke: null };
      if (event.button === 1 || event.shiftKey) drag.how = "pan";
      else if (event.button === 2) drag.how = "window";
      else if (!selecting && (brushing.value || ["cut", "ruler"].includes(ui.value.tool))) {
        strokes.push({ points: [place, place], tool: ui.value.tool, wide: brushing.value });
        drag.stroke = strokes.at(-1);
      }
    }

    function move(event) {
      const place = (pointer.value = at(event));
      if (!drag) return void look(...place);
      const [right, down] = [place[0] - drag.place[0], place[1] - drag.place[1]];
      if (!drag.moved && !drag.stroke?.wide && Math.hypot(right, down) < CLICK_PIXELS) return;
      [drag.moved, drag.place] = [true, place];
      if (drag.stroke?.wide) drag.stroke.points.push(place);
      else if (drag.stroke) drag.stroke.points[1] = place;
      else sendDrag(drag.how, ...place, right, down);
    }

    async function release(event) {
      const ended = drag;
      drag = null;
      if (!ended) return;
      try {
        if (event.type === "pointercancel") return;
        if (ended.stroke && (ended.moved || ended.stroke.wide)) {
          await act("draw", view, size.value, Vue.toRaw(ended.stroke).points);
          await refresh(); // the stroke stays until the picture holds it
        } else if (!ended.moved && ended.button === 0) {
          await act("click", view, size.value, ...ended.place, event.shiftKey || event.ctrlKey || event.metaKey);
        }
      } finally {
        if (ended.stroke) strokes.splice(strokes.indexOf(ended.stroke), 1);
      }
    }

    function wheel(event) {
      const notches = -Math.max(-1, Math.min(1, (event.deltaY || event.deltaX) / (event.deltaMode ? 1 : 40)));
      sendScroll(...at(event), notches, event.shiftKey || event.ctrlKey);
    }

    function key(event) {
      const step = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10 }[event.key];
      if (!step) return;
      event.preventDefault();
      if (isSlice) sendScroll(0, 0, step, false);
      else sendDrag("plain", 0, 0, ...(/Left|Right/.test(event.key) ? [20 * step, 0] : [0, -20 * Math.sign(step)]));
    }

    const scaleBar = Vue.computed(() => {
      const longest = (marks.value.pixel * size.value[0]) / 6, power = 10 ** Math.floor(Math.log10(longest));
      const length = power * [5, 2, 1].find((factor) => factor * power <= longest * 1.000001);
      const text = scan.value.unit === "mm" && length < 1 ? `${volseg.figure(length * 1000)} µm` : `${volseg.figure(length)} ${scan.value.unit}`;
      return { width: length / marks.value.pixel, text };
    });
    // Corners whose numbers differ in one bit share an edge.
    const brackets = Vue.computed(() =>
      (marks.value.boxes ?? []).flatMap((box) => box.flatMap(([x, y], k) => [1, 2, 4].map((bit) =>
        `M${x} ${y}l${(box[k ^ bit][0] - x) * CORNER_SHARE} ${(box[k ^ bit][1] - y) * CORNER_SHARE}`))).join(""));
    const axes = Vue.computed(() => {
      const letters = scan.value.patient ? ["RL", "AP", "IS"] : [" x", " y", " z"];
      return (marks.value.axes ?? [])
        .flatMap(([x, y, z], axis) => [-1, 1].map((sign, end) => (
          { x: 26 * sign * x, y: -26 * sign * y, z: sign * z, letter: letters[axis][end], colour: AXIS_COLOURS[axis] })))
        .filter((end) => end.letter !== " ").sort((a, b) => a.z - b.z);
    });

    return {
      scan, ui, act, area, canvas, size, marks, pointer, strokes, isSlice, brushing, scaleBar, brackets, axes,
      press, move, release, wheel, key,
      title: Vue.computed(() => marks.value.title ?? { colour: "3-D", grey: "3-D, grey" }[view]),
      alone: Vue.computed(() => ui.value.layout === (isSlice ? view : "colour")),
      page: paced((index) => act("page", view, index)),
      leave: () => (pointer.value = probe.value = null),
    };
  },
};
