package differential

import (
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// This file has the fields in which two Kafka clusters would differ too. A
// name stands for that field of any reply, and a dotted one for a single field.

const producerID = "producer id"

// idKinds has the fields whose values each broker picks, and must then keep to.
var idKinds = map[string]string{
	"TopicID":            "topic id",
	"ProducerID":         producerID,
	"ProducerIDFilters":  producerID,
	"MemberID":           "member id",
	"LeaderID":           "member id",
	"SessionID":          "fetch session",
	"ClusterID":          "cluster id",
	"Host":               "host",
	"Port":               "port",
	"Dir":                "directory",
	"ReplicaDirectoryID": "directory id",
}

// clockFields may differ if both hold a time within the scenario. Scripts date
// their records before it, so that a producer's time must be equal.
var clockFields = setOf(`LogAppendTime Timestamp FirstTimestamp MaxTimestamp StartTimestamp LastTimestamp
	LastFetchTimestamp LastCaughtUpTimestamp`)

// gauges measure a broker's own disk or metadata log. They may differ if neither is negative.
var gauges = setOf(`
	ApiVersions.FinalizedFeaturesEpoch
	DescribeLogDirs.Dirs.TotalBytes
	DescribeLogDirs.Dirs.UsableBytes
	DescribeQuorum.Topics.Partitions.LeaderEpoch
	DescribeQuorum.Topics.Partitions.HighWatermark
	DescribeQuorum.Topics.Partitions.CurrentVoters.LogEndOffset`)

// unordered has the lists that Kafka fills from a hash table, or in the order
// in which it happens to settle their items. All others must be in Kafka's order.
var unordered = setOf(`
	AddPartitionsToTxn.Topics AddPartitionsToTxn.Topics.Partitions
	AddPartitionsToTxn.Transactions AddPartitionsToTxn.Transactions.Topics AddPartitionsToTxn.Transactions.Topics.Partitions
	AlterClientQuotas.Entries AlterClientQuotas.Entries.Entity
	DescribeClientQuotas.Entries DescribeClientQuotas.Entries.Entity DescribeClientQuotas.Entries.Values
	AlterReplicaLogDirs.Topics AlterReplicaLogDirs.Topics.Partitions
	AlterShareGroupOffsets.Topics AlterShareGroupOffsets.Topics.Partitions
	ApiVersions.SupportedFeatures ApiVersions.FinalizedFeatures
	ConsumerGroupDescribe.Groups ConsumerGroupDescribe.Groups.Members ConsumerGroupDescribe.Groups.Members.SubscribedTopics
	ConsumerGroupDescribe.Groups.Members.Assignment.TopicPartitions
	ConsumerGroupDescribe.Groups.Members.Assignment.TopicPartitions.Partitions
	ConsumerGroupDescribe.Groups.Members.TargetAssignment.TopicPartitions
	ConsumerGroupDescribe.Groups.Members.TargetAssignment.TopicPartitions.Partitions
	ConsumerGroupHeartbeat.Assignment.Topics ConsumerGroupHeartbeat.Assignment.Topics.Partitions
	CreatePartitions.Topics CreateTopics.Topics DeleteTopics.Topics
	DeleteGroups.Groups DescribeGroups.Groups DescribeGroups.Groups.Members JoinGroup.Members ListGroups.Groups
	DeleteShareGroupOffsets.Topics
	AlterUserSCRAMCredentials.Results DescribeUserSCRAMCredentials.Results DescribeUserSCRAMCredentials.Results.CredentialInfos
	DeleteACLs.Results.MatchingACLs DescribeACLs.Resources DescribeACLs.Resources.ACLs
	DeleteRecords.Topics DeleteRecords.Topics.Partitions
	DescribeConfigs.Resources.Configs ListConfigResources.ConfigResources
	DescribeLogDirs.Dirs.Topics DescribeLogDirs.Dirs.Topics.Partitions
	DescribeProducers.Topics.Partitions.ActiveProducers
	DescribeShareGroupOffsets.Groups.Topics DescribeShareGroupOffsets.Groups.Topics.Partitions
	DescribeTransactions.TransactionStates.Topics DescribeTransactions.TransactionStates.Topics.Partitions
	ElectLeaders.Topics ElectLeaders.Topics.Partitions
	ListOffsets.Topics ListOffsets.Topics.Partitions
	ListTransactions.TransactionStates ListTransactions.UnknownStateFilters
	Metadata.Topics Metadata.Topics.Partitions
	OffsetCommit.Topics OffsetCommit.Topics.Partitions OffsetDelete.Topics OffsetDelete.Topics.Partitions
	OffsetFetch.Topics OffsetFetch.Topics.Partitions OffsetFetch.Groups.Topics OffsetFetch.Groups.Topics.Partitions
	Produce.Topics Produce.Topics.Partitions
	SASLHandshake.SupportedMechanisms
	ShareAcknowledge.Topics ShareAcknowledge.Topics.Partitions ShareFetch.Topics ShareFetch.Topics.Partitions
	ShareGroupDescribe.Groups ShareGroupDescribe.Groups.Members ShareGroupDescribe.Groups.Members.SubscribedTopicNames
	ShareGroupDescribe.Groups.Members.Assignment.TopicPartitions ShareGroupDescribe.Groups.Members.Assignment.TopicPartitions.Partitions
	ShareGroupHeartbeat.Assignment.TopicPartitions ShareGroupHeartbeat.Assignment.TopicPartitions.Partitions
	TxnOffsetCommit.Topics TxnOffsetCommit.Topics.Partitions
	WriteTxnMarkers.Markers WriteTxnMarkers.Markers.Topics WriteTxnMarkers.Markers.Topics.Partitions`)

// isLoose reports whether an item's place is left out of its list's order. Kafka keeps these denials in a hash table.
func isLoose(list string, item reflect.Value) bool {
	return list == "DescribeTopicPartitions.Topics" && item.FieldByName("ErrorCode").Int() == int64(kerr.TopicAuthorizationFailed.Code)
}

// keyFields name an item of a list. The first that it has, and that is not blank, counts.
var keyFields = strings.Fields(`Topic TopicID Partition Group GroupID TransactionalID Key Name ResourceName ApiKey
	MemberID FirstOffset ProducerID NodeID User Mechanism`)

var aclKeyFields = strings.Fields(`ResourceType ResourcePatternType ResourceName Principal Host Operation PermissionType`)

// proseAgrees compares text that is meant for people: where Kafka explains an
// error or a setting Quire must too, in its own words.
func proseAgrees(field string, kafka, quire, kafkaParent reflect.Value) (agrees, isProse bool) {
	says := func(v reflect.Value) bool { return !v.IsNil() && v.Elem().Len() > 0 }
	switch field {
	case "ErrorMessage", "AcknowledgeErrorMessage":
		if code := kafkaParent.FieldByName(strings.TrimSuffix(field, "Message") + "Code"); code.IsValid() && code.Int() == 0 {
			return says(kafka) || !says(quire), true
		}
		return says(quire) || !says(kafka), true
	case "Documentation":
		return says(kafka) == says(quire), true
	default:
		return false, false
	}
}

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
