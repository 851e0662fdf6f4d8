package stored_test

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Each era changes one dynamic setting of the cluster, and one of node 1.
var (
	clusterSettings = map[string]string{"early": "quire.repair.bytes.per.second", "late": "message.max.bytes"}
	nodeSettings    = map[string]string{"early": "max.connections.per.ip", "late": "quire.scrub.bytes.per.second"}
)

func (s *site) createUser(namespace, name, role string) (login string) {
	s.t.Helper()
	u := &user{Login: namespace + "/" + name, Password: "the password of " + name + " in " + namespace}
	s.send(root, adminAPI+"CreateUser", `{"namespace": %q, "name": %q, "role": %q, "password": %q}`, namespace, name, role, u.Password)
	s.Users = append(s.Users, u)
	return u.Login
}

func (e *era) writeTenant() {
	e.send(root, adminAPI+"CreateTenant", `{"name": %q, "produce_bytes_per_second": 900000000, "fetch_bytes_per_second": 800000000}`, e.name)
	e.send(root, adminAPI+"CreateNamespace", `{"name": %q, "policy": {"max_partitions": 500, "max_stored_bytes": 100000000000, "max_connections": 400,
		"set_topic_defaults": {"retention.ms": "-1", "max.message.bytes": "2000000"}}}`, e.namespace)
	e.createUser(e.namespace, "ops", "TENANT_ADMIN")
	e.send(root, adminAPI+"AddIdentityRule", `{"rule": {"source": "CERTIFICATE", "pattern": "CN=([^,]+),O=%s", "user": "$1", "namespace": %q}}`, e.name, e.namespace)
	e.send(root, adminAPI+"AddIdentityRule", `{"rule": {"source": "TOKEN", "claim": "groups", "pattern": %q, "namespace": %q}}`, e.name, e.namespace)
	e.send(root, adminAPI+"ChangeSettings", `{"set": {%q: "87654321"}}`, clusterSettings[e.name])
	e.send(root, adminAPI+"ChangeSettings", `{"node": 1, "set": {%q: "7654321"}}`, nodeSettings[e.name])
}

func (e *era) writeAccess() {
	reader := e.createUser(e.namespace, "reader", "MEMBER")
	e.send(e.as, adminAPI+"CreateUser", `{"name": "left", "password": "no longer a password"}`)
	e.send(e.as, adminAPI+"DeleteUser", `{"name": "left"}`)
	const withdrawn = `{"principal": "User:reader", "host": "*", "operation": "READ", "resource_type": "TOPIC", "resource": "payments"}`
	e.send(e.as, adminAPI+"AddAcls", `{"acls": [%s,
		{"principal": "User:reader", "host": "*", "operation": "READ", "resource_type": "TOPIC", "resource": "co", "prefixed": true},
		{"principal": "User:reader", "host": "*", "operation": "ALL", "resource_type": "TOPIC", "resource": "cold", "deny": true},
		{"principal": "User:*", "host": "192.0.2.0/24", "operation": "WRITE", "resource_type": "TRANSACTIONAL_ID", "resource": "*"},
		{"principal": "User:reader", "host": "192.0.2.7", "operation": "DESCRIBE", "resource_type": "GROUP", "resource": "classic"}]}`, withdrawn)
	e.send(e.as, adminAPI+"DeleteAcls", `{"acls": [%s]}`, withdrawn)
	e.noteKafka(e.as, &kmsg.DescribeACLsRequest{
		Version: 3, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}, "192.0.2.7")
	e.noteKafka(reader, &kmsg.MetadataRequest{Version: 12}, "codecs", placement...)
	e.noteHTTP(e.as, adminAPI+"ListUsers", "{}", "TENANT_ADMIN")

	type entity = kmsg.AlterClientQuotasRequestEntryEntity
	e.setQuota(e.as, "producer_byte_rate", entity{Type: "user", Name: new("reader")}, entity{Type: "client-id", Name: new("app")})
	e.setQuota(e.as, "consumer_byte_rate", entity{Type: "user"})
	e.noteKafka(e.as, &kmsg.DescribeClientQuotasRequest{Version: 1}, "consumer_byte_rate")
	address := map[string]string{"early": "192.0.2.1", "late": "192.0.2.2"}[e.name]
	e.setQuota(root, "connection_creation_rate", entity{Type: "ip", Name: &address})
	e.noteKafka(root, &kmsg.DescribeClientQuotasRequest{Version: 1, Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "ip", Match: &address}}}, address)

	// The facts have the shared topic under its alias.
	guests := e.name + "/guest"
	e.send(root, adminAPI+"CreateNamespace", `{"name": %q}`, guests)
	guest := e.createUser(guests, "guest", "TENANT_ADMIN")
	lent := e.createTopic(e.as, "lent", 1, "")[0]
	e.produce(e.client(e.as), lent, keyed("from", "the owner"))
	e.send(root, adminAPI+"ShareTopic", `{"namespace": %q, "topic": "lent", "with": %q, "alias": "borrowed", "writable": true}`, e.namespace, guests)
	e.send(root, adminAPI+"ShareTopic", `{"namespace": %q, "topic": "codecs", "with": %q}`, e.namespace, guests)
	e.send(root, adminAPI+"ShareTopic", `{"namespace": %q, "topic": "payments", "with": %q}`, e.namespace, guests)
	e.send(root, adminAPI+"UnshareTopic", `{"namespace": %q, "topic": "payments", "from": %q}`, e.namespace, guests)
	lent.As, lent.Topic = guest, "borrowed"
	e.noteHTTP(e.as, adminAPI+"DescribeNamespace", "{}", `"alias":"borrowed"`, "storedBytes", "storedBytesIncomplete")
}

func (s *site) setQuota(login, key string, entity ...kmsg.AlterClientQuotasRequestEntryEntity) {
	s.t.Helper()
	s.do(login, &kmsg.AlterClientQuotasRequest{Version: 1, Entries: []kmsg.AlterClientQuotasRequestEntry{
		{Entity: entity, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: 700_000_000}}},
	}})
}

// writeDeletedNamespace leaves a group and a transactional id to a namespace that is deleted and made again.
func (e *era) writeDeletedNamespace() {
	tenant := e.name + "-gone"
	e.send(root, adminAPI+"CreateTenant", `{"name": %q}`, tenant)
	e.send(root, adminAPI+"DeleteTenant", `{"name": %q}`, tenant)

	namespace := e.name + "/again"
	e.send(root, adminAPI+"CreateNamespace", `{"name": %q}`, namespace)
	before := &era{site: e.site, as: e.createUser(namespace, "before", "TENANT_ADMIN")}
	e.send(root, adminAPI+"ShareTopic", `{"namespace": %q, "topic": "codecs", "with": %q}`, e.namespace, namespace)
	before.commit("orphan", "codecs", 1)
	before.newTransactor("orphan")
	e.send(root, adminAPI+"DeleteNamespace", `{"namespace": %q}`, namespace)
	e.Users = e.Users[:len(e.Users)-1]

	e.send(root, adminAPI+"CreateNamespace", `{"name": %q}`, namespace)
	after := e.createUser(namespace, "after", "TENANT_ADMIN")
	e.noteKafka(after, &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{"orphan"}}, "Dead")
	e.noteKafka(after, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"orphan"}}, `"ErrorCode":105`)
}

func (e *era) register(subject, format, text, more string) {
	e.t.Helper()
	e.send(e.as, "POST /subjects/"+subject+"/versions", `{"schemaType": %q, "schema": %q%s}`, format, text, more)
}

func referenceTo(name, subject string) string {
	return fmt.Sprintf(`, "references": [{"name": %q, "subject": %q, "version": 1}]`, name, subject)
}

func (e *era) writeSchemas() {
	const order = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"}%s]}`
	e.register("typed-value", "AVRO", fmt.Sprintf(order, ""), "") // It gets the id that typedValue names.
	e.register("typed-value", "AVRO", fmt.Sprintf(order, `,{"name":"note","type":"string","default":""}`), "")
	e.register("typed-value", "AVRO", fmt.Sprintf(order, `,{"name":"count","type":"int","default":1}`),
		`, "metadata": {"properties": {"owner": "sales"}, "tags": {"Order.id": ["KEY"]}, "sensitive": ["owner"]},
		"ruleSet": {"domainRules": [{"name": "positive", "kind": "CONDITION", "mode": "WRITE", "type": "CEL", "expr": "message.id > 0"}]}`)
	e.register("basket", "AVRO", `{"type":"record","name":"Basket","fields":[{"name":"order","type":"Order"}]}`, referenceTo("Order", "typed-value"))
	e.register("money", "PROTOBUF", `syntax = "proto3"; package shop; message Money { int64 cents = 1; }`, "")
	e.register("bill", "PROTOBUF", `syntax = "proto3"; package shop; import "money.proto"; message Bill { Money total = 1; map<string, string> notes = 2; }`,
		referenceTo("money.proto", "money"))
	e.register("address", "JSON", `{"type":"object","properties":{"city":{"type":"string"}}}`, "")
	e.register("customer", "JSON", `{"type":"object","properties":{"home":{"$ref":"address.json"}}}`, referenceTo("address.json", "address"))
	e.register("retired", "AVRO", `"string"`, "")
	e.register("removed", "AVRO", `"bytes"`, "")
	for _, route := range []string{"/typed-value/versions/2", "/retired", "/removed", "/removed?permanent=true"} {
		e.send(e.as, "DELETE /subjects"+route, "")
	}
	e.send(e.as, "PUT /mode/imported", `{"mode": "IMPORT"}`)
	e.register("imported", "AVRO", `"double"`, `, "id": 100, "version": 7`)
	e.send(e.as, "PUT /mode/money", `{"mode": "READONLY"}`)
	e.send(e.as, "PUT /config", `{"compatibility": "FULL_TRANSITIVE"}`)
	e.send(e.as, "PUT /config/bill", `{"compatibility": "FORWARD", "normalize": true, "compatibilityGroup": "major"}`)
	e.send(e.as, "PUT /config/invoice", `{"alias": "bill"}`)

	for _, question := range []string{
		"/schemas?deleted=true positive", "/subjects basket", "/subjects?deletedOnly=true retired", "/subjects/typed-value/versions [1,3]",
		"/schemas/ids/2 note", "/schemas/ids/10 40403", "/subjects/imported/versions/7 100", "/subjects/invoice/versions/1 Bill",
		"/subjects/money/versions/1/referencedby [6]",
		"/config FULL_TRANSITIVE", "/config/bill major", "/mode/money READONLY", "/mode/imported IMPORT",
	} {
		path, mentions, _ := strings.Cut(question, " ")
		e.noteHTTP(e.as, "GET "+path, "", mentions)
	}
	// A stored schema is parsed only when it is used. A descriptor's bytes depend on the libraries' versions.
	e.noteHTTP(e.as, "GET /schemas/ids/6?format=serialized", "", "PROTOBUF", "schema")
	e.noteHTTP(e.as, "POST /compatibility/subjects/basket/versions", `{"schema": "\"int\""}`, `"is_compatible":false`)
	e.noteHTTP(e.as, "POST /compatibility/subjects/customer/versions", `{"schemaType": "JSON", "schema": "{\"type\":\"string\"}"}`, `"is_compatible":false`)
}
