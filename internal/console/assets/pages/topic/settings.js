// A topic's settings, with its own first.
import { h, patch } from "../../core/dom.js";
import { inUnits, words } from "../../core/format.js";
import { remember } from "../../core/route.js";
import { button, searchBox } from "../../widgets/controls.js";
import { badge, muted } from "../../widgets/layout.js";
import { empty } from "../../widgets/states.js";
import { table } from "../../widgets/table.js";
import { editSetting } from "./changes.js";

/** @import { Setting, Topic } from "../../core/types.js" */
/** @import { Tab } from "./topic.js" */

/** @type {Tab} */
export function settingsTab({ route, signal, topic, refresh }) {
  const list = h("div");
  let filter = route.query.get("filter") ?? "";
  /** @param {Topic} newest */
  function show(newest) {
    topic = newest;
    const matching = topic.settings?.filter((setting) => setting.name.includes(filter.toLowerCase()));
    if (!matching) return patch(list, empty("lock", "You do not have access to this", "To see a topic's settings needs DESCRIBE_CONFIGS on it."));
    if (matching.length === 0) return patch(list, empty("search", "No setting matches", `No name contains "${filter}".`));
    const rows = matching.toSorted((a, b) => Number(b.source === "topic") - Number(a.source === "topic"));
    patch(list, table("Settings", [
      { title: "Setting", look: "wide wraps", cell: (/** @type {Setting} */ setting) => [h("strong", { class: "mono" }, setting.name), h("small", {}, setting.help)] },
      { title: "Value", cell: (setting) => [h("span", { class: "mono" }, setting.value || muted("unset")), h("small", {}, inUnits(setting.name, setting.value))] },
      { title: "Set by", cell: ({ source }) => (source === "default" ? muted("Default") : badge(words(source), source === "topic" ? "accent" : "plain")) },
      { title: "", look: "number", cell: (setting) => !topic.shared && button("Edit", () => editSetting(route.namespace, topic.name, setting, refresh), { look: "small", "aria-label": `Edit ${setting.name}` }) },
    ], rows, (setting) => setting.name));
  }
  const box = searchBox("Filter settings", filter, signal, (text) => {
    filter = text;
    remember({ filter });
    show(topic);
  });
  return { element: h("section", { class: "card" }, h("div", { class: "toolbar" }, box), list), show };
}
