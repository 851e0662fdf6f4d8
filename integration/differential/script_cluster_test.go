package differential

import (
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var clusterScripts = []script{
	sweep("api-versions", apiVersionsScript, kmsg.ApiVersions),
	sweep("find-coordinator", findCoordinatorScript, kmsg.FindCoordinator),
	sweep("describe-cluster", describeClusterScript, kmsg.DescribeCluster),
	sweep("describe-quorum", describeQuorumScript, kmsg.DescribeQuorum),
	sweep("describe-log-dirs", describeLogDirsScript, kmsg.DescribeLogDirs),
	sweep("alter-replica-log-dirs", alterLogDirsScript, kmsg.AlterReplicaLogDirs),
	sweep("acls", aclsScript, kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs),
	sweep("without-sasl", withoutSASLScript, kmsg.SASLHandshake, kmsg.SASLAuthenticate),
	sweep("elect-leaders", electLeadersScript, kmsg.ElectLeaders),
	sweep("reassign", reassignScript, kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments),
}

const (
	// nodeID is that of both brokers.
	nodeID        = 1
	timeoutMillis = 25_000

	groupKey       = 0
	transactionKey = 1
	shareKey       = 2

	// anySharePartition is a share key: a group, a topic's id and a partition.
	anySharePartition = "group:0QAAAAAAAAAAAAAAAAAA_w:0"
)

func apiVersionsScript(s *scenario) {
	ask := func(software string, cluster *string, node int32) *kmsg.ApiVersionsRequest {
		return &kmsg.ApiVersionsRequest{ClientSoftwareName: software, ClientSoftwareVersion: "1.0", ClusterID: cluster, NodeID: node}
	}
	cluster := s.do(metadata()).(*kmsg.MetadataResponse).ClusterID
	s.do(ask("diff", nil, -1))
	s.do(ask("no spaces", nil, -1))
	s.do(ask("", nil, -1))
	s.do(ask("diff", cluster, nodeID))
	s.do(ask("diff", cluster, 2))
	s.do(ask("diff", cluster, -1))
	s.do(ask("diff", nil, nodeID))
	s.do(ask("diff", new("another"), nodeID))
	s.doAt(99, ask("diff", nil, -1))
}

func findCoordinator(kind int8, keys ...string) *kmsg.FindCoordinatorRequest {
	req := &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKeys: keys}
	if len(keys) > 0 {
		req.CoordinatorKey = keys[0]
	}
	return req
}

func findCoordinatorScript(s *scenario) {
	for _, kind := range []int8{groupKey, transactionKey} {
		s.do(findCoordinator(kind, s.name("a")))
		s.do(findCoordinator(kind, s.name("b"), s.name("a"), s.name("b")))
		s.do(findCoordinator(kind, ""))
		s.do(findCoordinator(kind))
	}
	s.do(findCoordinator(shareKey, "not a share partition"))
	s.about("share-key", func() { s.do(findCoordinator(shareKey, anySharePartition)) })
	s.do(findCoordinator(9, s.name("a")))
	const flexible = 4
	s.doAt(flexible, findCoordinator(groupKey, strings.Repeat("g", math.MaxInt16)))
	s.doAt(flexible, findCoordinator(groupKey, strings.Repeat("g", math.MaxInt16+1)))
}

func describeClusterScript(s *scenario) {
	s.do(&kmsg.DescribeClusterRequest{EndpointType: 1})
	s.do(&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true, IncludeFencedBrokers: true})
	for _, endpoint := range []int8{0, 2, 3} {
		s.do(&kmsg.DescribeClusterRequest{EndpointType: endpoint})
	}
}

func describeQuorumScript(s *scenario) {
	log := func(name string, partitions ...int32) kmsg.DescribeQuorumRequestTopic {
		t := kmsg.DescribeQuorumRequestTopic{Topic: name}
		for _, p := range partitions {
			t.Partitions = append(t.Partitions, kmsg.DescribeQuorumRequestTopicPartition{Partition: p})
		}
		return t
	}
	const metadataLog = "__cluster_metadata"
	for _, topics := range [][]kmsg.DescribeQuorumRequestTopic{
		{log(metadataLog, 0)}, {log(metadataLog, 1)}, {log(metadataLog, 0, 1)}, {log("other", 0)}, {log(metadataLog, 0), log("other", 0)}, {},
	} {
		s.do(&kmsg.DescribeQuorumRequest{Topics: topics})
	}
}

func describeLogDirsScript(s *scenario) {
	t := s.create("t", 2)
	s.do(produce(t.part(0).with(counted(3))))
	s.list(&kmsg.DescribeLogDirsRequest{})
	for _, topics := range [][]kmsg.DescribeLogDirsRequestTopic{
		{}, {{Topic: t.name}}, {{Topic: t.name, Partitions: []int32{0, 1}}},
		{{Topic: t.name, Partitions: []int32{1, 1, 7}}, {Topic: s.name("missing"), Partitions: []int32{0}}},
	} {
		s.do(&kmsg.DescribeLogDirsRequest{Topics: topics})
	}
}

func alterLogDirsScript(s *scenario) {
	t := s.create("t", 2)
	only := s.list(&kmsg.DescribeLogDirsRequest{}).(*kmsg.DescribeLogDirsResponse).Dirs[0].Dir
	for _, dir := range []string{only, "/elsewhere"} {
		for _, topics := range [][]kmsg.AlterReplicaLogDirsRequestDirTopic{
			{{Topic: t.name, Partitions: []int32{0}}},
			{{Topic: t.name, Partitions: []int32{1, 7, 1}}, {Topic: s.name("missing"), Partitions: []int32{0}}},
		} {
			s.do(&kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{Dir: dir, Topics: topics}}})
		}
	}
}

func aclsScript(s *scenario) {
	s.do(&kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	rule := kmsg.CreateACLsRequestCreation{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: s.name("t"), ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:" + s.name("u"), Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	s.do(&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{rule, rule}})
	s.do(&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: rule.ResourceType, ResourceName: &rule.ResourceName, ResourcePatternType: rule.ResourcePatternType,
		Operation: rule.Operation, PermissionType: rule.PermissionType,
	}}})
}

func electLeadersScript(s *scenario) {
	t := s.create("t", 2)
	for _, kind := range []int8{0, 1, 2} {
		s.list(&kmsg.ElectLeadersRequest{ElectionType: kind, TimeoutMillis: timeoutMillis})
		for _, topics := range [][]kmsg.ElectLeadersRequestTopic{
			{}, {{Topic: t.name}},
			{{Topic: t.name, Partitions: []int32{0, 1, 7, -1}}, {Topic: s.name("missing"), Partitions: []int32{0}}},
		} {
			s.do(&kmsg.ElectLeadersRequest{ElectionType: kind, Topics: topics, TimeoutMillis: timeoutMillis})
		}
	}
}

func reassignScript(s *scenario) {
	t := s.create("t", 2)
	for _, mayResize := range []bool{true, false} {
		move := func(topic string, partition int32, replicas []int32) {
			s.Helper()
			s.do(&kmsg.AlterPartitionAssignmentsRequest{
				TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: mayResize,
				Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
					Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}},
				}},
			})
		}
		for _, replicas := range [][]int32{{nodeID}, nil, {}, {9}, {-1}, {nodeID, nodeID}, {nodeID, 9}} {
			move(t.name, 0, replicas)
		}
		move(t.name, 7, []int32{nodeID})
		move(s.name("missing"), 0, []int32{nodeID})
		move(s.name("missing"), 0, nil)
	}
	s.do(metadata(t.name))
	for _, topics := range [][]kmsg.ListPartitionReassignmentsRequestTopic{
		nil, {}, {{Topic: t.name, Partitions: []int32{0, 7}}, {Topic: s.name("missing"), Partitions: []int32{0}}},
	} {
		s.list(&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis, Topics: topics})
	}
}
