package admin

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/admin/adminpb"
	api "github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
)

// rule says who may make a call. It sees only the request, so a denial says nothing of what exists.
type rule struct {
	check check
	// change is what the audit log calls it. It is empty for a call that changes nothing.
	change string
}

type check func(scope, proto.Message) error

// rules has every call that is served. A handler may ask for more, about what it finds.
var rules = map[string]rule{
	api.AdminServiceStatusProcedure:           {check: onBrokers(auth.Describe)},
	api.AdminServiceNodeProgressProcedure:     {check: onBrokers(auth.Describe)},
	api.AdminServiceMovePartitionProcedure:    {onBrokers(auth.Alter), "move partition"},
	api.AdminServiceRecoverPartitionProcedure: {onBrokers(auth.Alter), "accept loss"},
	api.AdminServiceDrainNodeProcedure:        {onBrokers(auth.Alter), "drain node"},
	api.AdminServiceUndrainNodeProcedure:      {onBrokers(auth.Alter), "undrain node"},
	api.AdminServiceDecommissionNodeProcedure: {onBrokers(auth.Alter), "decommission node"},
	api.AdminServiceDiscardLeftoversProcedure: {withRole(metapb.User_SUPERUSER), "discard leftovers"},
	api.AdminServiceFinalizeUpgradeProcedure:  {onBrokers(auth.Alter), "finalize upgrade"},

	api.AdminServiceWhoAmIProcedure:         {check: withRole(metapb.User_MEMBER)},
	api.AdminServiceGetTrafficProcedure:     {check: onBrokers(auth.Describe)},
	api.AdminServiceListSettingsProcedure:   {check: onBrokers(auth.DescribeConfigs)},
	api.AdminServiceChangeSettingsProcedure: {onBrokers(auth.AlterConfigs), "alter settings"},
	api.AdminServiceGetLogLevelProcedure:    {check: onBrokers(auth.DescribeConfigs)},
	api.AdminServiceSetLogLevelProcedure:    {onBrokers(auth.AlterConfigs), "set log level"},
	api.AdminServiceDiagnoseProcedure:       {check: withRole(metapb.User_SUPERUSER)},

	// Package topicadmin audits these changes, so that they read as those made by Kafka's requests do.
	api.AdminServiceCreateTopicProcedure: {check: by(mayCreateTopic)},
	api.AdminServiceAlterTopicProcedure:  {check: by(mayAlterTopic)},
	api.AdminServiceDeleteTopicProcedure: {check: by(mayDeleteTopic)},

	api.AdminServiceListTopicsProcedure:     {check: atHomeOrAsManager},
	api.AdminServiceDescribeTopicProcedure:  {check: by(mayDescribeTopic)},
	api.AdminServiceListLedgersProcedure:    {check: by(mayListLedgers)},
	api.AdminServiceDescribeLedgerProcedure: {check: mayDescribeLedger},

	// The topic's settings can bring about all that an offload does.
	api.AdminServiceOffloadTopicProcedure:    {onOffloaded(auth.AlterConfigs), "offload topic"},
	api.AdminServiceOffloadProgressProcedure: {check: onOffloaded(auth.DescribeConfigs)},

	// As with Produce, records that are written are not in the audit log.
	api.AdminServiceReadRecordsProcedure:  {check: by(mayReadRecords)},
	api.AdminServiceWriteRecordsProcedure: {check: by(mayWriteRecords)},

	api.AdminServiceListSubscriptionsProcedure:    {check: by(mayListSubscriptions)},
	api.AdminServiceDescribeSubscriptionProcedure: {check: by(mayDescribeSubscription)},
	api.AdminServiceCreateSubscriptionProcedure:   {by(mayCreateSubscription), "create subscription"},
	api.AdminServiceSeekSubscriptionProcedure:     {by(maySeekSubscription), "seek subscription"},
	api.AdminServiceSetSubscriptionTypeProcedure:  {by(maySetSubscriptionType), "set subscription type"},
	api.AdminServiceDeleteSubscriptionProcedure:   {by(mayDeleteSubscription), "delete subscription"},

	api.AdminServiceListTenantsProcedure:  {check: withRole(metapb.User_TENANT_ADMIN)},
	api.AdminServiceCreateTenantProcedure: {withRole(metapb.User_SUPERUSER), "create tenant"},
	api.AdminServiceUpdateTenantProcedure: {withRole(metapb.User_SUPERUSER), "update tenant"},
	api.AdminServiceDeleteTenantProcedure: {withRole(metapb.User_SUPERUSER), "delete tenant"},

	// A tenant's admin who could make a namespace, or make it anew, would be rid of its limits.
	api.AdminServiceListNamespacesProcedure:    {check: by(mayListNamespaces)},
	api.AdminServiceDescribeNamespaceProcedure: {check: asManager},
	api.AdminServiceCreateNamespaceProcedure:   {withRole(metapb.User_SUPERUSER), "create namespace"},
	api.AdminServiceUpdateNamespaceProcedure:   {withRole(metapb.User_SUPERUSER), "update namespace"},
	api.AdminServiceDeleteNamespaceProcedure:   {withRole(metapb.User_SUPERUSER), "delete namespace"},
	api.AdminServiceShareTopicProcedure:        {by(mayShareTopic), "share topic"},
	api.AdminServiceUnshareTopicProcedure:      {asManager, "unshare topic"},

	api.AdminServiceListUsersProcedure:  {check: onCluster(auth.Describe)},
	api.AdminServiceCreateUserProcedure: {onCluster(auth.Alter), "create user"},
	api.AdminServiceUpdateUserProcedure: {onCluster(auth.Alter), "update user"},
	api.AdminServiceDeleteUserProcedure: {onCluster(auth.Alter), "delete user"},

	api.AdminServiceListIdentityRulesProcedure:  {check: withRole(metapb.User_SUPERUSER)},
	api.AdminServiceAddIdentityRuleProcedure:    {withRole(metapb.User_SUPERUSER), "add identity rule"},
	api.AdminServiceDeleteIdentityRuleProcedure: {withRole(metapb.User_SUPERUSER), "delete identity rule"},

	api.AdminServiceListAclsProcedure:   {check: onCluster(auth.Describe)},
	api.AdminServiceAddAclsProcedure:    {onCluster(auth.Alter), "create ACL"},
	api.AdminServiceDeleteAclsProcedure: {onCluster(auth.Alter), "delete ACL"},
}

func by[Req proto.Message](decide func(scope, Req) error) check {
	return func(in scope, req proto.Message) error { return decide(in, req.(Req)) }
}

func onBrokers(op auth.Operation) check {
	return func(in scope, _ proto.Message) error { return in.needOnBrokers(op) }
}

func onCluster(op auth.Operation) check {
	return func(in scope, _ proto.Message) error { return in.need(op, auth.Cluster) }
}

func onOffloaded(op auth.Operation) check {
	return by(func(in scope, req *adminpb.OffloadRequest) error { return in.need(op, auth.Topic(req.Topic)) })
}

func withRole(least metapb.User_Role) check {
	return func(in scope, _ proto.Message) error { return in.needRole(least) }
}

func asManager(in scope, _ proto.Message) error { return in.needToManage(in.namespace) }

// atHomeOrAsManager leaves it to the handler to filter.
func atHomeOrAsManager(in scope, req proto.Message) error {
	if in.isHome() {
		return nil
	}
	return asManager(in, req)
}

// needOnTopicOrCluster takes a grant on the cluster for one on every topic.
func (in scope) needOnTopicOrCluster(op auth.Operation, topic string) error {
	if in.permits(op, auth.Cluster) {
		return nil
	}
	return in.need(op, auth.Topic(topic))
}

// mayCreateTopic follows CreateTopics.
func mayCreateTopic(in scope, req *adminpb.CreateTopicRequest) error {
	return in.needOnTopicOrCluster(auth.Create, req.Topic)
}

// mayAlterTopic follows CreatePartitions for the partitions, and IncrementalAlterConfigs for all else.
func mayAlterTopic(in scope, req *adminpb.AlterTopicRequest) error {
	if req.Partitions != 0 {
		if err := in.need(auth.Alter, auth.Topic(req.Topic)); err != nil || len(req.Set)+len(req.Unset) == 0 {
			return err
		}
	}
	return in.need(auth.AlterConfigs, auth.Topic(req.Topic))
}

// mayDeleteTopic follows DeleteTopics.
func mayDeleteTopic(in scope, req *adminpb.TopicName) error {
	return in.needOnTopicOrCluster(auth.Delete, req.Topic)
}

func mayDescribeTopic(in scope, req *adminpb.TopicName) error {
	return in.need(auth.Describe, auth.Topic(req.Topic))
}

// mayListLedgers keeps tenants out: they share the bookies, the objects and the counter of ledger ids.
func mayListLedgers(in scope, req *adminpb.ListLedgersRequest) error {
	if err := in.needOnBrokers(auth.Describe); err != nil {
		return err
	}
	if req.Coordinator {
		return atHomeOrAsManager(in, req)
	}
	return in.need(auth.Describe, auth.Topic(req.Topic))
}

// mayDescribeLedger leaves it to the handler to ask about the ledger's topic.
func mayDescribeLedger(in scope, req proto.Message) error {
	if err := in.needOnBrokers(auth.Describe); err != nil {
		return err
	}
	return atHomeOrAsManager(in, req)
}

// needOnSubscription asks about the topic only if the request names one.
func (in scope) needOnSubscription(name *adminpb.SubscriptionName, onGroup, onTopic auth.Operation) error {
	if err := in.need(onGroup, auth.Group(name.GetName())); err != nil || name.GetTopic() == "" {
		return err
	}
	return in.need(onTopic, auth.Topic(name.Topic))
}

// mayListSubscriptions leaves it to the handler to filter, as ListGroups does.
func mayListSubscriptions(in scope, req *adminpb.ListSubscriptionsRequest) error {
	if req.Topic != "" {
		return in.need(auth.Describe, auth.Topic(req.Topic))
	}
	return atHomeOrAsManager(in, req)
}

// mayDescribeSubscription follows OffsetFetch.
func mayDescribeSubscription(in scope, req *adminpb.SubscriptionName) error {
	return in.needOnSubscription(req, auth.Describe, auth.Describe)
}

// mayCreateSubscription follows OffsetCommit, and for the type IncrementalAlterConfigs.
func mayCreateSubscription(in scope, req *adminpb.CreateSubscriptionRequest) error {
	if err := in.needOnSubscription(req.Subscription, auth.Read, auth.Read); err != nil || req.Type == "" {
		return err
	}
	return in.need(auth.AlterConfigs, auth.Group(req.Subscription.GetName()))
}

// maySeekSubscription follows OffsetCommit.
func maySeekSubscription(in scope, req *adminpb.SeekSubscriptionRequest) error {
	return in.needOnSubscription(req.Subscription, auth.Read, auth.Read)
}

func maySetSubscriptionType(in scope, req *adminpb.SetSubscriptionTypeRequest) error {
	return in.need(auth.AlterConfigs, auth.Group(req.Name))
}

// mayDeleteSubscription follows DeleteGroups, and for one topic OffsetDelete.
func mayDeleteSubscription(in scope, req *adminpb.SubscriptionName) error {
	return in.needOnSubscription(req, auth.Delete, auth.Read)
}

func mayListNamespaces(in scope, req *adminpb.ListNamespacesRequest) error {
	return in.needToManage(cmp.Or(req.Tenant, in.namespace))
}

func mayShareTopic(in scope, req *adminpb.Share) error {
	if err := in.needToManage(in.namespace); err != nil || req.With == "" {
		return err
	}
	return in.needToManage(req.With)
}
