package differential

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// place is where a value lies in a reply.
type place struct {
	// field is like "Fetch.Topics.Partitions.ErrorCode".
	field string
	// path is like "Fetch.Topics[orders].Partitions[0].ErrorCode", and keys has what is in its brackets.
	path string
	keys []string
	// kafkaParent and quireParent are the structs that hold the value.
	kafkaParent, quireParent reflect.Value
}

func (p place) name() string { return p.field[strings.LastIndexByte(p.field, '.')+1:] }

func (p place) item(key string) place {
	p.path, p.keys = p.path+"["+key+"]", append(slices.Clip(p.keys), key)
	return p
}

// mismatch is a place where two replies disagree.
type mismatch struct {
	place
	// subject is the script's name for the case, if it gave one.
	subject string
	// kafka and quire are the two values, with pointers followed, or a lack.
	kafka, quire any
}

// lack stands for a value that is not there.
type lack string

const (
	absent lack = "absent"
	null   lack = "null"
	hungUp lack = "a closed connection"
)

// order is the value of a list whose items come in another order than Kafka's.
type order []string

func (m mismatch) String() string {
	return fmt.Sprintf("%s: Kafka %s, Quire %s", m.path, show(m.kafka), show(m.quire))
}

// comparison compares the replies to one request.
type comparison struct {
	request kmsg.Request
	subject string
	ids     *bijection
	// since and until bound what a broker's clock may have read.
	since, until time.Time
	// prefix, if set, hides the topics, groups and transactions whose names lack it.
	prefix string

	found []mismatch
}

// compare returns where two replies differ. A nil reply is a closed connection.
func (c comparison) compare(kafka, quire kmsg.Response) []mismatch {
	name := kmsg.NameForKey(c.request.Key())
	root := place{field: name, path: name}
	switch {
	case kafka != nil && quire != nil:
		c.values(root, reflect.ValueOf(kafka), reflect.ValueOf(quire))
	case kafka != nil:
		c.report(root, kafka, hungUp)
	case quire != nil:
		c.report(root, hungUp, quire)
	}
	return c.found
}

func (c *comparison) report(at place, kafka, quire any) {
	c.found = append(c.found, mismatch{at, c.subject, kafka, quire})
}

func (c *comparison) expect(holds bool, at place, kafka, quire reflect.Value) {
	if !holds {
		c.report(at, plain(kafka), plain(quire))
	}
}

func plain(v reflect.Value) any {
	if isNull(v) {
		return null
	}
	return reflect.Indirect(v).Interface()
}

func isNull(v reflect.Value) bool {
	return (v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice) && v.IsNil()
}

func (c *comparison) values(at place, kafka, quire reflect.Value) {
	if agrees, isProse := proseAgrees(at.name(), kafka, quire, at.kafkaParent); isProse {
		c.expect(agrees, at, kafka, quire)
		return
	}
	switch {
	case isList(kafka) && kafka.Len()+quire.Len() > 0:
		c.lists(at, kafka, quire)
	case isNull(kafka) || isNull(quire) || isList(kafka):
		c.expect(isNull(kafka) == isNull(quire), at, kafka, quire)
	case kafka.Kind() == reflect.Pointer:
		c.values(at, kafka.Elem(), quire.Elem())
	case at.name() == "RecordBatches" || at.field == sharedPartitions+".Records":
		c.structs(at, reflect.ValueOf(decodeRecords(kafka.Bytes())), reflect.ValueOf(decodeRecords(quire.Bytes())))
	case kafka.Kind() == reflect.Struct && at.name() != "UnknownTags":
		c.structs(at, kafka, quire)
	default:
		c.expect(c.leavesAgree(at, kafka, quire), at, kafka, quire)
	}
}

func (c *comparison) structs(at place, kafka, quire reflect.Value) {
	for f, value := range kafka.Fields() {
		inner := place{at.field + "." + f.Name, at.path + "." + f.Name, at.keys, kafka, quire}
		c.values(inner, value, quire.FieldByIndex(f.Index))
	}
}

func (c *comparison) leavesAgree(at place, kafka, quire reflect.Value) bool {
	kafkaID, isID := idOf(at.name(), kafka)
	if quireID, also := idOf(at.name(), quire); isID && also && !strings.HasSuffix(at.field, "ACLs.Host") {
		return c.ids.pair(kafkaID, quireID)
	}
	switch {
	case reflect.DeepEqual(kafka.Interface(), quire.Interface()):
		return true
	case clockFields[at.name()]:
		return c.isNow(kafka.Int()) && c.isNow(quire.Int())
	default:
		return gauges[at.field] && kafka.Int() >= 0 && quire.Int() >= 0
	}
}

func (c *comparison) isNow(millis int64) bool {
	return c.since.UnixMilli() <= millis && millis <= c.until.UnixMilli()
}

// lists pairs items by their keys, so that one missing item is one mismatch.
func (c *comparison) lists(at place, kafka, quire reflect.Value) {
	kafkaKeys, kafkaItems := c.keyed(kafka, func(i id) (id, bool) { _, ok := c.ids.toQuire[i]; return i, ok })
	quireKeys, quireItems := c.keyed(quire, func(i id) (id, bool) { paired, ok := c.ids.toKafka[i]; return paired, ok })
	var kafkaOrder, quireOrder order
	for _, key := range kafkaKeys {
		if item, ok := quireItems[key]; ok {
			kafkaOrder = append(kafkaOrder, key)
			c.values(at.item(key), kafkaItems[key], item)
		} else {
			c.report(at.item(key), plain(kafkaItems[key]), absent)
		}
	}
	for _, key := range quireKeys {
		if _, ok := kafkaItems[key]; ok {
			quireOrder = append(quireOrder, key)
		} else {
			c.report(at.item(key), absent, plain(quireItems[key]))
		}
	}
	loose := func(key string) bool { return isLoose(at.field, kafkaItems[key]) }
	kafkaOrder, quireOrder = slices.DeleteFunc(kafkaOrder, loose), slices.DeleteFunc(quireOrder, loose)
	if !unordered[at.field] && !slices.Equal(kafkaOrder, quireOrder) {
		c.report(at, kafkaOrder, quireOrder)
	}
}

// keyed returns a list's items by key. Those with the same key are numbered.
func (c *comparison) keyed(list reflect.Value, inKafkasTerms func(id) (id, bool)) ([]string, map[string]reflect.Value) {
	var keys []string
	items, seen := map[string]reflect.Value{}, map[string]int{}
	for _, item := range list.Seq2() {
		field, value := keyOf(item)
		if entity := quotaEntityOf(item); entity != "" {
			field, value = "", reflect.ValueOf(entity)
		}
		key := ""
		if value.IsValid() {
			key = fmt.Sprint(value.Interface())
		}
		if isName := slices.Contains([]string{"Topic", "Group", "TransactionalID", "Name", "User"}, field); isName && !strings.HasPrefix(key, c.prefix) {
			continue
		}
		if own, isID := idOf(field, value); isID {
			key = "new"
			if paired, ok := inKafkasTerms(own); ok {
				key = show(paired.value)
			}
		}
		if seen[key]++; seen[key] > 1 || key == "" {
			key = fmt.Sprintf("%s#%d", key, seen[key])
		}
		keys, items[key] = append(keys, key), item
	}
	return keys, items
}

func keyOf(item reflect.Value) (field string, value reflect.Value) {
	if item.Kind() != reflect.Struct {
		return "", item
	}
	if item.FieldByName("Principal").IsValid() || item.FieldByName("ACLs").IsValid() {
		// No one field names an ACL, or the pattern that several have.
		var key []string
		for _, field := range aclKeyFields {
			if value := item.FieldByName(field); value.IsValid() {
				key = append(key, fmt.Sprint(value))
			}
		}
		return "", reflect.ValueOf(strings.Join(key, " "))
	}
	for _, field := range keyFields {
		value := reflect.Indirect(item.FieldByName(field))
		if value.IsValid() && value.Kind() != reflect.Slice && (value.CanInt() || !value.IsZero() || field == "Key") {
			return field, value
		}
	}
	return "", reflect.Value{}
}
