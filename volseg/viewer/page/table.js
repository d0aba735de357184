// The table of structures. Only the rows in sight exist, and the server sorts and filters them.
"use strict";

volseg.components.table = {
  setup() {
    const ROW = 28, SPARE = 8;
    const { scan, ui, stamps } = Vue.inject("state"), { act, ask, paced } = volseg;
    const scroller = Vue.ref(), shown = Vue.shallowRef({ first: 0, rows: [] }), editing = Vue.ref(null);
    const inSight = () => Math.floor(scroller.value.clientHeight / ROW) - 1;

    const refresh = paced(async () => {
      if (!scroller.value) return;
      const first = Math.max(0, Math.min(Math.floor(scroller.value.scrollTop / ROW), ui.value.listed - 1) - SPARE);
      shown.value = { first, rows: await ask("rows", first, inSight() + 2 * SPARE + 2) };
    });
    function follow() {
      const top = ui.value.row * ROW, box = scroller.value;
      if (top >= 0 && box) box.scrollTop = Math.min(top, Math.max(box.scrollTop, top + 2 * ROW - box.clientHeight));
    }
    volseg.onResize(scroller, () => (follow(), refresh()));
    Vue.watch(() => stamps.value.rows, () => refresh());
    Vue.watch(() => ui.value.row, follow, { flush: "post" });

    // A field keeps what is being typed; the server's word counts when it is another tab's.
    const filter = Vue.reactive({});
    let typing = null;
    const sendFilter = paced(() => act("query", { text: filter.text ?? "", low: volseg.number(filter.low), high: volseg.number(filter.high) }));
    async function type(field, value) {
      filter[field] = value;
      await (typing = sendFilter());
      typing = null;
    }
    Vue.watch(() => JSON.stringify(ui.value.query), () => {
      const { text, low, high } = ui.value.query;
      if (!typing) Object.assign(filter, { text }, volseg.number(filter.low) !== low && { low }, volseg.number(filter.high) !== high && { high });
    }, { immediate: true });

    const step = paced((...values) => act("step", ...values), ([rows], [more, spanning]) => [rows + more, spanning]);
    function key(event) {
      const far = ui.value.listed, page = inSight();
      const rows = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: far, Home: -far }[event.key];
      if (rows) step(rows, event.shiftKey);
      else if (event.key === "a" && (event.ctrlKey || event.metaKey)) act("choose_all");
      else return;
      event.preventDefault();
    }

    // The field has the focus before the next key arrives, so no letter can run as a shortcut.
    function rename(clicked) {
      const row = clicked ?? shown.value.rows[ui.value.row - shown.value.first];
      if (!row || !scan.value.editable || !scroller.value.offsetParent) return false;
      editing.value = { label: row.label, name: row.name, was: row.name, target: clicked?.label ?? null };
      Vue.nextTick(() => {
        const field = scroller.value.querySelector("input");
        field.focus();
        field.select();
      });
      return true;
    }
    function finish(keep, event) {
      const edit = editing.value;
      if (!edit || event.isComposing) return;
      editing.value = null;
      if (keep && edit.name !== edit.was) act("rename", edit.name, edit.target);
      if (event.type !== "blur") scroller.value.focus();
    }

    const columns = Vue.computed(() => [
      ["label", "#"], ["name", "Name"], [ui.value.query.measure, scan.value.measures[ui.value.query.measure]],
      ...(scan.value.editable && ui.value.query.measure !== "doubt" ? [["doubt", "Doubt"]] : []),
    ]);
    const direction = (column) => (ui.value.query.sort !== column ? "none" : ui.value.query.descending ? "descending" : "ascending");
    return {
      ROW, scan, ui, act, scroller, shown, editing, filter, columns, refresh, type, key, rename, finish, direction,
      measures: Vue.computed(() => Object.entries(scan.value.measures).map(([value, title]) => ({ value, title }))),
      measure: (measure) => act("query", { measure, low: null, high: null, sort: measure }),
      sort: (sort) => act("query", { sort, descending: direction(sort) === "none" ? sort === "doubt" : !ui.value.query.descending }),
    };
  },
};
