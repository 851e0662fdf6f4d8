// The dialogs that create, change and delete topics.
import { call } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { bytes, count, counted } from "../../core/format.js";
import { currentRoute, go, href, reload } from "../../core/route.js";
import { field, input, pairsIn, partitionSelect, select, textArea } from "../../widgets/controls.js";
import { confirmDestruction, formDialog, lossQuestion } from "../../widgets/dialog.js";
import { notice } from "../../widgets/layout.js";

/** @import { Setting, Topic } from "../../core/types.js" */

/** @param {string} name @param {number} min @param {number} max */
const numberInput = (name, min, max) => input(name, { type: "number", min, max, placeholder: "Default" });

const maxInt32 = 2 ** 31 - 1;

/** @param {string} namespace */
export function createTopic(namespace) {
  formDialog({
    title: "Create topic", action: "Create topic",
    fields: [
      field("Name", input("name", { required: true, maxlength: 249 }), `In ${namespace}. Letters, digits, dots, dashes and underscores.`),
      h("div", { class: "pair" }, field("Partitions", numberInput("partitions", 1, maxInt32)), field("Copies", numberInput("copies", 1, 32767))),
      h("div", { class: "pair" },
        field("Cleanup", select("cleanup", [["", "Default"], ["delete", "Delete old records"], ["compact", "Keep the latest by key"], ["compact,delete", "Both"]])),
        field("Retention", input("retention", { placeholder: "Default, or such as 7d" }))),
      field("Further settings", textArea("settings", { placeholder: "segment.bytes=64MiB" }), "One NAME=VALUE on each line."),
    ],
    async submit(value) {
      const topic = value("name").trim();
      const common = [["cleanup.policy", value("cleanup")], ["retention.ms", value("retention").trim()]].filter(([, given]) => given);
      const settings = Object.fromEntries([...common, ...pairsIn(value("settings"))]);
      await call("CreateTopic", { namespace, topic, partitions: Number(value("partitions")), replicas: Number(value("copies")), settings });
      go(href(["topics", topic], { ns: namespace }));
      return `Created ${topic}`;
    },
  });
}

/** @param {string} namespace @param {Topic} topic */
export function deleteTopic(namespace, { name, partitionCount, bytes: size }) {
  confirmDestruction({
    title: "Delete topic", name,
    loss: ["This deletes ", h("strong", {}, name), ` in ${namespace}: ${counted(partitionCount, "partition")} with ${bytes(size)} of records, and every subscription's place in them.`],
    async destroy() {
      await call("DeleteTopic", { namespace, topic: name });
      go(href(["topics"], { ns: namespace }));
      return `Deleted ${name}`;
    },
  });
}

/** @param {string} namespace @param {Topic} topic @param {() => void} changed */
export function addPartitions(namespace, { name, partitionCount = 0 }, changed) {
  formDialog({
    title: "Add partitions", action: "Add partitions",
    fields: [
      field("Partitions in all", input("partitions", { type: "number", required: true, min: partitionCount + 1, max: maxInt32, value: partitionCount + 1 }), `It has ${count(partitionCount)} now.`),
      notice("warn", "Partitions cannot be taken away again, and from now on a key may go to another partition than before."),
    ],
    async submit(value) {
      const altered = await call("AlterTopic", { namespace, topic: name, partitions: Number(value("partitions")) });
      changed();
      return `${name} has ${counted(altered.partitionCount, "partition")}`;
    },
  });
}

/** @param {string} namespace @param {string} topic @param {Setting} setting @param {() => void} changed */
export function editSetting(namespace, topic, setting, changed) {
  const risk = lossQuestion();
  const box = input("value", { value: setting.value, class: "mono" });
  const inherit = input("inherit", { type: "checkbox", onchange: () => void (box.disabled = inherit.checked) });
  formDialog({
    title: setting.name, action: "Save",
    fields: [
      h("p", { class: "muted" }, setting.help),
      field("Value", box, /\.ms$/.test(setting.name) ? "In milliseconds, or with a unit such as 12h or 7d." : /\.bytes$/.test(setting.name) && "In bytes, or with a unit such as 10GiB."),
      setting.source === "topic" && h("label", { class: "check" }, inherit, "Use the default instead"),
      risk.element,
    ],
    async submit(value) {
      const change = { namespace, topic, ...(inherit.checked ? { unset: [setting.name] } : { set: { [setting.name]: value("value").trim() } }) };
      if (!(await risk.allows(change, async () => (await call("AlterTopic", { ...change, validateOnly: true })).alteration?.losses))) return undefined;
      await call("AlterTopic", change);
      changed();
      return `Changed ${setting.name}`;
    },
  });
}

/** @param {string} namespace @param {Topic} topic */
export function writeRecord(namespace, { name, partitionCount = 0 }) {
  formDialog({
    title: "Write a record", action: "Write",
    fields: [
      h("div", { class: "pair" }, field("Key", input("key", { class: "mono", placeholder: "None" })), field("Partition", partitionSelect(partitionCount, "By its key"))),
      field("Value", textArea("value", { rows: 6 }), "It is written as text, without a schema."),
      field("Headers", textArea("headers", { rows: 2 }), "One NAME=VALUE on each line."),
    ],
    async submit(value) {
      const record = {
        partition: value("partition") ? Number(value("partition")) : undefined, key: value("key") ? { text: value("key") } : undefined, value: { text: value("value") },
        headers: pairsIn(value("headers")).map(([header, text]) => ({ name: header, value: { text } })),
      };
      const [written] = (await call("WriteRecords", { namespace, topic: name, records: [record] })).written;
      if (written.failure) throw new Error(written.unconfirmed ? `It may or may not have been written: ${written.failure}` : written.failure);
      if (["", "records"].includes(currentRoute().tab)) reload();
      return `Wrote offset ${count(written.offset)} of partition ${written.partition ?? 0}`;
    },
  });
}
