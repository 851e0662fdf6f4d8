// A topic's partitions.
import { h, patch } from "../../core/dom.js";
import { bytes, count } from "../../core/format.js";
import { href } from "../../core/route.js";
import { session } from "../../core/session.js";
import { button } from "../../widgets/controls.js";
import { badge, card, withBar } from "../../widgets/layout.js";
import { pagedTable } from "../../widgets/table.js";
import { addPartitions } from "./changes.js";

/** @import { Topic } from "../../core/types.js" */
/** @import { Tab } from "./topic.js" */

/** @type {Tab} */
export function partitionsTab({ route, refresh }) {
  const element = h("div");
  /** @param {Topic} topic */
  function show(topic) {
    const rows = topic.partitions ?? [];
    const largest = rows.reduce((most, partition) => Math.max(most, Number(partition.bytes ?? 0)), 0);
    const link = (/** @type {string} */ tab, /** @type {number} */ partition, /** @type {string} */ label) => h("a", { href: href(["topics", topic.name, tab], { partition }) }, label);
    const actions = !topic.shared && button("Add partitions", () => addPartitions(route.namespace, topic, refresh), { icon: "plus", look: "small" });
    patch(element, card({ title: "Partitions", actions }, pagedTable({
      label: "Partitions", rows, redraw: () => show(topic),
      columns: [
        { title: "Partition", look: "name", cell: ({ partition = 0 }) => link("records", partition, `Partition ${partition}`) },
        { title: "Owner", cell: ({ owner, failure }) => h("div", { class: "chips" }, owner === undefined ? badge("None", "bad") : `Node ${owner}`, failure && badge("No answer", "warn", failure)) },
        { title: "Epoch", look: "number", cell: ({ epoch }) => count(epoch) },
        { title: "First offset", look: "number", cell: ({ start }) => count(start) },
        { title: "Next offset", look: "number", cell: ({ end }) => count(end) },
        { title: "Ledgers", look: "number", cell: ({ partition = 0, ledgers }) => (session.seesCluster ? link("ledgers", partition, count(ledgers)) : count(ledgers)) },
        { title: "Size", look: "number", cell: (partition) => withBar(bytes(partition.bytes), Number(partition.bytes ?? 0), largest) },
      ],
    })));
  }
  return { element, show };
}
