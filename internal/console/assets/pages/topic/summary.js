// What is said of a topic wherever it appears.
import { h } from "../../core/dom.js";
import { big, bytes, count, duration } from "../../core/format.js";
import { badge, stat, stats } from "../../widgets/layout.js";

/** @import { Topic } from "../../core/types.js" */

/** @param {Topic} topic */
export const topicBadges = (topic) => [
  topic.cleanupPolicy?.includes("compact") && badge("Compacted"),
  topic.tiered && badge("Tiered", "accent"),
  topic.shared && badge(topic.sharedFrom ? `Shared from ${topic.sharedFrom}` : "Shared"),
];

/** @param {Topic} topic */
export const sizeOf = (topic) => (topic.bytesIncomplete ? h("abbr", { title: "An owner did not answer" }, `≥ ${bytes(topic.bytes)}`) : bytes(topic.bytes));

/** @param {Topic} topic */
function retention({ settings, cleanupPolicy }) {
  if (!settings) return false;
  if (!cleanupPolicy?.includes("delete")) return stat("Retention", cleanupPolicy ? "Latest by key" : "For ever");
  const [ms, size] = ["retention.ms", "retention.bytes"].map((name) => Number(settings.find((setting) => setting.name === name)?.value ?? -1));
  return stat("Retention", [ms >= 0 && duration(ms), size >= 0 && bytes(size)].filter(Boolean).join(" or ") || "For ever");
}

/** @param {Topic} topic */
export function topicStats(topic) {
  const { partitions = [] } = topic;
  const offsets = partitions.reduce((sum, { start, end }) => sum + big(end) - big(start), 0n);
  return stats(
    stat("Offsets held", `${partitions.some((partition) => partition.failure) ? "≥ " : ""}${count(offsets)}`),
    stat("Size", sizeOf(topic)), stat("Partitions", count(topic.partitionCount)), stat("Copies", count(topic.replicas)), retention(topic));
}
