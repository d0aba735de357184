// What the page's components share. The state lives on the server, so that every tab shows the same.
"use strict";

const volseg = {
  components: {},
  unanswered: 0,
  row: -1,

  install(app) {
    const templates = trame.state.get("templates");
    for (const [name, component] of Object.entries(volseg.components)) {
      app.component(`volseg-${name}`, { template: templates[name], ...component });
    }
  },

  ask: (request, ...values) => trame.trigger(request, values),

  async act(name, ...values) {
    volseg.unanswered++;
    try {
      volseg.row = await volseg.ask("act", name, ...values);
    } finally {
      volseg.unanswered--;
    }
  },

  // One call at a time. Those made meanwhile become one, so a slow link or machine never falls behind the pointer.
  paced(work, combine = (earlier, later) => later) {
    let running = null, waiting = null;
    const drain = async () => {
      try {
        while (waiting) {
          const values = waiting;
          waiting = null;
          await work(...values);
        }
      } finally {
        running = null;
      }
    };
    return (...values) => {
      waiting = waiting ? combine(waiting, values) : values;
      return (running ??= drain());
    };
  },

  figure: (value) => value.toLocaleString("en", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 }),

  // An empty field is null.
  number: (text) => (String(text ?? "").trim() === "" || !Number.isFinite(+text) ? null : +text),

  onResize(element, resized) {
    const observer = new ResizeObserver(() => element.value && resized(element.value.clientWidth, element.value.clientHeight));
    Vue.onMounted(() => observer.observe(element.value));
    Vue.onBeforeUnmount(() => observer.disconnect());
  },
};
window.volseg = volseg;

// The root only hands the state down, so that a new frame does not render every widget again.
volseg.components.viewer = {
  props: ["scan", "ui", "stamps"],
  template: "<volseg-page />",
  setup: (props) => void Vue.provide("state", { ...Vue.toRefs(props), probe: Vue.ref(null) }),
};

// A slider that follows the hand at once, and the server when it is let go.
volseg.components.slider = {
  props: ["label", "text", "value", "min", "max", "step", "send"],
  template: `
    <div class="slider">
      <span>{{ label }}</span>
      <v-slider :name="label" :model-value="held ?? value" :min="min" :max="max" :step="step" @update:model-value="move" />
      <output>{{ text(held ?? value) }}</output>
    </div>`,
  setup(props) {
    const held = Vue.ref(null), send = volseg.paced((value) => props.send(value));
    async function move(value) {
      await send((held.value = value));
      held.value = null;
    }
    return { held, move };
  },
};

volseg.components.button = {
  props: ["icon", "label", "hint"],
  template: `
    <v-btn class="square" :aria-label="label" :title="hint ?? label"><v-icon :icon="'mdi-' + icon" size="20" /></v-btn>`,
};
