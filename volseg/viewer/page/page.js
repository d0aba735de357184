// The page: its toolbar, side panel and keys.
"use strict";

volseg.components.page = {
  setup() {
    const TOOLS = [
      { name: "select", label: "Select", icon: "cursor-default-outline", key: "Esc", always: true },
      { name: "paint", label: "Paint", icon: "brush", key: "B" },
      { name: "erase", label: "Erase", icon: "eraser", key: "E" },
      { name: "split", label: "Split", icon: "call-split", key: "P" },
      { name: "cut", label: "Cut", icon: "content-cut", key: "K" },
      { name: "ruler", label: "Ruler", icon: "ruler", key: "U", always: true },
    ];
    const BRUSH_STEP = 1.25;
    const { scan, ui } = Vue.inject("state"), { act, ask } = volseg;
    const tab = Vue.ref("structures"), table = Vue.ref(), nameField = Vue.ref(), name = Vue.ref(null);
    const closed = Vue.ref(false), leaving = Vue.ref(false), exporting = Vue.ref(false), options = Vue.ref();

    Vue.watch(() => JSON.stringify(scan.value.options), (saved) => (options.value = saved && JSON.parse(saved)), { immediate: true });
    Vue.watch(() => ui.value.details?.name, () => {
      if (name.value === null && nameField.value?.focused) Vue.nextTick(() => nameField.value.select());
    });

    // While a click is unanswered the table's selection may be stale, so the field below it takes the name.
    function rename() {
      if (scan.value.editable && (volseg.unanswered || volseg.row !== ui.value.row || !table.value.rename())) {
        nameField.value.focus();
        nameField.value.select();
      }
    }
    function finishName(keep, event) {
      if (event.isComposing) return;
      if (keep && name.value !== null) act("rename", name.value);
      name.value = null;
      event.target.blur();
    }

    const keys = {
      ...Object.fromEntries(TOOLS.map((tool) => [tool.key.toLowerCase(), () => act("use", tool.name)])),
      ...Object.fromEntries(["front", "back", "left", "top"].map((side, k) => [k + 1, () => act("look", side)])),
      ...Object.fromEntries(Object.entries({
        escape: "escape", enter: "accept", m: "merge", x: "remove", delete: "remove", z: "undo", y: "redo", s: "save",
        h: "hide", i: "isolate", f: "fade", a: "show_all", r: "reset", d: "doubtful",
      }).map(([key, action]) => [key, () => act(action)])),
      n: rename,
      f2: rename,
      t: () => act("hint", !ui.value.hint),
      c: () => act("flesh", !ui.value.flesh),
      v: () => act("ray_cast", !ui.value.ray_cast),
      l: () => act("layout", ui.value.layout === "four" ? "large" : "four"),
      g: () => act("grey", { off: "beside", beside: "alone", alone: "off" }[ui.value.grey]),
      "[": () => act("brush", ui.value.brush / BRUSH_STEP),
      "]": () => act("brush", ui.value.brush * BRUSH_STEP),
    };
    window.addEventListener("keydown", (event) => {
      const key = event.key?.toLowerCase(), command = event.ctrlKey || event.metaKey;
      const typing = event.target.matches("input:not([type=range], [type=checkbox]), .v-overlay *");
      if (event.defaultPrevented || (event.altKey && !"[]".includes(key)) || !Object.hasOwn(keys, key)) return;
      if (command ? !(key === "s" || (!typing && "zy".includes(key))) : typing) return;
      if (key === "enter" && !ui.value.proposal) return;
      event.preventDefault();
      if (command && event.shiftKey && key === "z") act("redo");
      else keys[key]();
    });

    async function exported(extension) {
      const number = await ask("export", extension);
      let file = number && "wait";
      while (file === "wait") {
        await new Promise((resume) => setTimeout(resume, 100));
        file = await ask("download", number);
      }
      return file;
    }
    async function download(extension) {
      exporting.value = true;
      const file = await exported(extension).finally(() => (exporting.value = false));
      if (!file) return;
      const link = Object.assign(document.createElement("a"), { download: file[0], href: URL.createObjectURL(new Blob([file[1]])) });
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    }
    async function done(save) {
      if (save) await act("save");
      leaving.value = false;
      if (save && ui.value.unsaved) return;
      closed.value = true;
      // Outside Vue, which trame replaces with a spinner when the socket closes.
      document.body.append(Object.assign(document.createElement("p"), { className: "closed", textContent: "The viewer is closed. You can close this page." }));
      await ask("done");
    }

    const views = Vue.computed(() => {
      const { layout, grey } = ui.value, spatial = { off: ["colour"], beside: ["grey", "colour"], alone: ["grey"] }[grey];
      if (typeof layout === "number") return { spatial: [], slices: [layout] };
      return { spatial, slices: layout === "colour" ? [] : [0, 1, 2] };
    });
    const items = (titles) => Object.entries(titles).map(([value, title]) => ({ value, title }));
    return {
      scan, ui, act, tab, table, nameField, name, closed, leaving, exporting, options, views, finishName, download, done, items,
      figure: volseg.figure,
      percent: (share) => `${Math.round(100 * share)} %`,
      tools: Vue.computed(() => TOOLS.filter((tool) => tool.always || scan.value.editable)),
      span: Vue.computed(() => scan.value.first_window[1] - scan.value.first_window[0]),
      separate: () => act("separate", options.value.kind, [...options.value.material], options.value.box.map(volseg.number)),
    };
  },
};

volseg.components.probe = {
  template: `
    <span v-if="probe" class="probe">
      <bdi>{{ probe.name }}</bdi><span v-if="probe.grey">grey <b>{{ probe.grey }}</b></span><span>{{ probe.place }}</span>
    </span>`,
  setup: () => ({ probe: Vue.inject("state").probe }),
};
