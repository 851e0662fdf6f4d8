package security

import (
	"cmp"
	"errors"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
)

func TestTopicCallsDecideAsKafkasRequestsDo(t *testing.T) {
	t.Parallel()
	shared := newHTTPSite(t)
	shared.createTopics("acme/prod/boss", "orders", "payments", "secrets")
	run := func(name string, test func(*testing.T, *httpSite)) {
		t.Run(name, func(t *testing.T) { test(t, &httpSite{Node: shared.Node, t: t, auditLog: shared.auditLog}) })
	}
	const root, boss = harness.Superuser, "acme/prod/boss"

	run("each part of a call has its own right", func(t *testing.T, site *httpSite) {
		const user = "acme/prod/nobody"
		site.allow("acme/prod", "nobody", "ALTER TOPIC orders", "DESCRIBE TOPIC payments", "ALTER_CONFIGS TOPIC secrets", "CREATE TOPIC mine")
		httpExpect(t, site.must(user, "WhoAmI", `{}`), `"member"`)
		httpExpect(t, site.must(user, "ListTopics", `{}`), "orders", "payments", "!secrets", "!cleanupPolicy")
		httpExpect(t, site.must(user, "DescribeTopic", `{"topic": "orders"}`), `"partitions"`, "!retention.ms")
		site.must(user, "AlterTopic", `{"topic": "orders", "partitions": 2}`)
		site.want(http.StatusForbidden, user, "AlterTopic", `{"topic": "orders", "partitions": 3, "unset": ["retention.ms"]}`)
		site.want(http.StatusForbidden, user, "AlterTopic", `{"topic": "secrets", "partitions": 3, "unset": ["retention.ms"]}`)
		httpExpect(t, site.must(user, "AlterTopic", `{"topic": "secrets", "set": {"retention.ms": "1s"}}`), `"1000"`, `!"partitions"`)
		httpExpect(t, site.must(user, "CreateTopic", `{"topic": "mine"}`), `!"partitions"`, `!"settings"`)
		site.want(http.StatusForbidden, user, "CreateTopic", `{"topic": "other"}`)
		site.want(http.StatusForbidden, user, "DescribeTopic", `{"topic": "missing"}`)
		site.want(http.StatusForbidden, user, "DeleteTopic", `{"topic": "mine"}`)

		site.allow("acme/prod", "nobody", "CREATE CLUSTER kafka-cluster", "DELETE CLUSTER kafka-cluster")
		site.must(user, "CreateTopic", `{"topic": "other"}`)
		site.must(user, "DeleteTopic", `{"topic": "mine"}`)
	})

	run("an alias is read-only, and keeps its owner's secret", func(t *testing.T, site *httpSite) {
		const guest, alias = "beta/prod/boss", `"namespace": "beta/prod", "topic": "borrowed"`
		site.must(root, "ShareTopic", `{"namespace": "acme/prod", "topic": "payments", "with": "beta/prod", "alias": "borrowed", "writable": true}`)
		httpExpect(t, site.must(guest, "ListTopics", `{}`)+site.must(guest, "DescribeTopic", `{`+alias+`}`), `"shared"`, "!acme", "!payments")
		httpExpect(t, site.must(root, "DescribeTopic", `{`+alias+`}`), "acme/prod/payments")
		site.want(http.StatusForbidden, guest, "AlterTopic", `{`+alias+`, "partitions": 5}`)
		site.want(http.StatusBadRequest, root, "AlterTopic", `{`+alias+`, "partitions": 5}`)
		for _, user := range []string{guest, root} {
			httpExpect(t, site.want(http.StatusBadRequest, user, "DeleteTopic", `{`+alias+`}`), "quire namespace unshare")
		}
	})

	run("a namespace has defaults and limits", func(t *testing.T, site *httpSite) {
		const in = `"namespace": "acme/test", `
		site.must(root, "UpdateNamespace", `{`+in+`"policy": {"max_partitions": 3, "set_topic_defaults": {"cleanup.policy": "compact"}}}`)
		var created string
		audit := site.audited(func() { created = site.must(boss, "CreateTopic", `{`+in+`"topic": "a.b", "partitions": 2}`) })
		httpExpect(t, audit, `"action":"create topic","resource":"TOPIC:a.b","partitions":2,"in":"acme/test"`)
		var topic adminpb.Topic
		if err := protojson.Unmarshal([]byte(created), &topic); err != nil || topic.CleanupPolicy != "compact" || topic.Settings[0].Source != "namespace" {
			t.Errorf("%v in %s", err, created)
		}
		audit = site.audited(func() {
			httpExpect(t, site.want(http.StatusBadRequest, boss, "CreateTopic", `{`+in+`"topic": "a_b"}`), "collides")
			httpExpect(t, site.want(http.StatusBadRequest, boss, "CreateTopic", `{`+in+`"topic": "__transaction_state"}`), "reserved")
			httpExpect(t, site.want(http.StatusBadRequest, boss, "CreateTopic", `{`+in+`"topic": "c", "partitions": 2}`), "failed_precondition")
			site.want(http.StatusBadRequest, boss, "AlterTopic", `{`+in+`"topic": "a.b", "partitions": 4, "set": {"retention.ms": "12345"}}`)
			site.must(boss, "AlterTopic", `{`+in+`"topic": "a.b", "set": {"retention.ms": "12345"}, "validate_only": true}`)
		})
		httpExpect(t, audit+site.must(boss, "DescribeTopic", `{`+in+`"topic": "a.b"}`), `!"changed"`, "!12345")
	})

	run("both ports charge one mutation quota", func(t *testing.T, site *httpSite) {
		const user = "beta/prod/trusted"
		client := harness.ClientAs(t, site.KafkaAddr(), user, httpPassword, kgo.RequestRetries(0))
		altered, err := kadm.NewClient(client).AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("trusted")}},
			Ops:    []kadm.AlterClientQuotaOp{{Key: "controller_mutation_rate", Value: 0.001}},
		}})
		if err != nil || altered[0].Err != nil {
			t.Fatal(err, altered)
		}
		site.must(user, "CreateTopic", `{"topic": "first", "partitions": 5}`)
		site.want(http.StatusTooManyRequests, user, "CreateTopic", `{"topic": "second"}`)
		site.want(http.StatusTooManyRequests, user, "AlterTopic", `{"topic": "first", "partitions": 6}`)
		site.want(http.StatusTooManyRequests, user, "DeleteTopic", `{"topic": "first"}`)
		request := kmsg.NewPtrCreateTopicsRequest()
		request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: "third", NumPartitions: 1, ReplicationFactor: 1}}
		reply, err := request.RequestWith(t.Context(), client)
		if err != nil || !errors.Is(kerr.ErrorForCode(reply.Topics[0].ErrorCode), kerr.ThrottlingQuotaExceeded) {
			t.Errorf("over Kafka's protocol: %v, %v", reply, err)
		}
	})

	run("a topic's offsets go with it", func(t *testing.T, site *httpSite) {
		admin, offsets := kadm.NewClient(harness.ClientAs(t, site.KafkaAddr(), boss, httpPassword)), kadm.Offsets{}
		site.must(boss, "CreateTopic", `{"topic": "brief"}`)
		offsets.AddOffset("brief", 0, 7, -1)
		offsets.AddOffset("orders", 0, 7, -1)
		if err := admin.CommitAllOffsets(t.Context(), "billing", offsets); err != nil {
			t.Fatal(err)
		}
		site.must(boss, "DeleteTopic", `{"topic": "brief"}`)
		site.must(boss, "CreateTopic", `{"topic": "brief"}`)
		left, err := admin.FetchOffsets(t.Context(), "billing")
		if err := cmp.Or(err, left.Error()); err != nil || len(left) != 1 || left["orders"][0].At != 7 {
			t.Errorf("the group has %v, %v", left, err)
		}
	})

	run("an operator sees only the ledgers of topics that it may describe", func(t *testing.T, site *httpSite) {
		producer := harness.ClientAs(t, site.KafkaAddr(), boss, httpPassword)
		if err := producer.ProduceSync(t.Context(), &kgo.Record{Topic: "payments"}).FirstErr(); err != nil {
			t.Fatal(err)
		}
		var list adminpb.LedgerList
		if err := protojson.Unmarshal([]byte(site.must(root, "ListLedgers", `{"namespace": "acme/prod", "topic": "payments"}`)), &list); err != nil {
			t.Fatal(err)
		}
		byID := protojson.Format(&adminpb.LedgerName{Id: list.Chains[0].Ledgers[0].Id})
		httpExpect(t, site.must(root, "DescribeLedger", byID), "acme/prod", "payments")
		httpExpect(t, site.want(http.StatusNotFound, "trusted", "DescribeLedger", byID), "!acme")
		site.want(http.StatusForbidden, boss, "DescribeLedger", byID)
		site.want(http.StatusForbidden, boss, "ListLedgers", `{"topic": "payments"}`)
		site.want(http.StatusForbidden, boss, "ListLedgers", `{"topic": "groups", "coordinator": true}`)
		httpExpect(t, site.must("trusted", "ListLedgers", `{"topic": "groups", "coordinator": true}`), "chains")
	})
}
