package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func kafkaHungUp(m mismatch) bool { return m.kafka == hungUp }

var accessDifferences = []difference{
	{
		ground:  forced,
		subject: "The cluster, in ACLs",
		quire:   "Is the user's namespace. Its ACLs, users and lists are that namespace's, and the id of another's topic is unknown.",
		reason:  "Each [namespace](tenants.md) looks like a cluster of its own.",
	},
	{
		ground:  forced,
		subject: "`super.users`",
		quire:   "Superusers and tenants' admins are roles in the metadata. `allow.everyone.if.no.acl.found`, and classes for authorizers or principals, do not exist.",
		reason:  "All nodes must decide alike, and none loads Java classes.",
	},

	{
		ground:  servesMore,
		subject: "An ACL or a filter with a type, pattern, operation or permission that cannot be",
		quire:   "INVALID_REQUEST for that item",
		reason:  "Kafka closes the connection, answers UNKNOWN_SERVER_ERROR, or finds no ACL.",
		matches: slices.Concat(
			in("CreateACLs DescribeACLs DeleteACLs", during("odd-code"), kafkaHungUp),
			in("CreateACLs.Results.ErrorCode", during("odd-code"), codes(kerr.UnknownServerError, kerr.InvalidRequest)),
			in("DescribeACLs.ErrorCode .ErrorMessage", during("odd-code"), codes(nil, kerr.InvalidRequest)),
		),
	},
	{
		ground:  servesMore,
		subject: "SaslAuthenticate before any handshake",
		quire:   "ILLEGAL_SASL_STATE, and then the connection is closed. Kafka closes it without a word.",
		reason:  "The client can say what went wrong.",
		matches: in("SASLAuthenticate", during("no-handshake"), kafkaHungUp),
	},
	{
		ground:  servesMore,
		subject: "DescribeUserScramCredentials for all users, when it is denied",
		quire:   "CLUSTER_AUTHORIZATION_FAILED",
		reason:  "Kafka throws on the null list, and sends no reply.",
	},
	{
		ground:  servesMore,
		subject: "An unknown topic id in ShareFetch or ShareAcknowledge, under ACLs",
		quire:   "UNKNOWN_TOPIC_ID for that partition, as without them",
		reason:  "Kafka's authorizer throws, and the whole request gets UNKNOWN_SERVER_ERROR.",
	},

	{
		ground:  guarded,
		subject: "A topic that is denied in AlterShareGroupOffsets",
		quire:   "Has no id in the reply. Kafka gives it.",
		reason:  "A denial must not tell that the topic exists.",
		matches: in("AlterShareGroupOffsets.Topics.TopicID", func(m mismatch) bool {
			partitions := m.kafkaParent.Interface().(kmsg.AlterShareGroupOffsetsResponseTopic).Partitions
			return m.quire == [16]byte{} && partitions[0].ErrorCode == kerr.TopicAuthorizationFailed.Code
		}),
	},
	{
		ground:  guarded,
		subject: "Requests that reach the brokers",
		quire:   "Those [marked ‡](acls.md#what-each-request-needs) get CLUSTER_AUTHORIZATION_FAILED outside `public/default`, whatever the ACLs or the role.",
		reason:  "A tenant writes its own ACLs, and the brokers serve every tenant.",
	},
	{
		ground:  guarded,
		subject: "AlterUserScramCredentials",
		quire: "UNACCEPTABLE_CREDENTIAL for a salt that is empty or above 128 bytes, and for a name that is `*` or `ANONYMOUS`, is above 1,024 bytes, " +
			"or has two slashes or a control character. CLUSTER_AUTHORIZATION_FAILED for a user whose role is higher than the caller's.",
		reason:  "`TENANT/NAMESPACE/NAME` logs in to a namespace, and a password gives its user's powers.",
		matches: in("AlterUserSCRAMCredentials.Results.ErrorCode .ErrorMessage", during("odd-user"), codes(nil, kerr.UnacceptableCredential)),
	},
}
