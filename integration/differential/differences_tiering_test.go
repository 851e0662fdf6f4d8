package differential

// Neither broker of the test has an object store, so these follow from Kafka's LogConfig and UnifiedLog.
var tieringDifferences = []difference{
	{
		ground:  forced,
		subject: "Setting up [tiered storage](tiering.md)",
		quire:   "`--offload-url` names the store, and `remote.log.storage.system.enable` only reports that there is one. No plug-in is loaded, and `__remote_log_metadata` does not exist.",
		reason:  "Ledgers move, and the metadata says where they are.",
	},
	{
		ground:  servesMore,
		subject: "`remote.storage.enable=true` on a compacted topic",
		quire:   "Is taken, and the topic goes on being compacted. Kafka answers INVALID_CONFIG.",
		reason:  "Compaction reads from both tiers.",
	},
	{
		ground:  servesMore,
		subject: "Turning tiering off without `remote.log.delete.on.disable`",
		quire:   "Is taken, and deletes nothing: what is in the store stays readable, and the earliest local offset lies behind it. Kafka answers INVALID_CONFIG.",
		reason:  "A read follows the metadata, whatever the setting.",
	},
	{
		ground:  guarded,
		subject: "`remote.log.delete.on.disable=true`",
		quire:   "Deletes only while the topic itself has `remote.storage.enable=false`, and not once that is merely left out. Records that the bookies still have keep their copy in the store until retention takes them.",
		reason:  "A namespace's default that changes, or an AlterConfigs that omits a setting, must not delete records.",
	},
}
