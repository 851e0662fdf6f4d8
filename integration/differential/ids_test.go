package differential

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// id is a value that a broker picks. Values of different kinds are unrelated.
type id struct {
	kind  string
	value any
}

// bijection pairs each of Kafka's ids with one of Quire's, for good.
type bijection struct{ toQuire, toKafka map[id]id }

func newBijection() *bijection { return &bijection{map[id]id{}, map[id]id{}} }

// idOf reads the id in a field, if the field holds one. A value that stands
// for "none" is not an id, and so equals only itself.
func idOf(field string, v reflect.Value) (id, bool) {
	kind := idKinds[field]
	if kind == "" || v.Kind() == reflect.Pointer && v.IsNil() {
		return id{}, false
	}
	v = reflect.Indirect(v)
	isNodeID := field == "LeaderID" && v.CanInt()
	if isNodeID || v.Kind() == reflect.Slice || v.IsZero() || v.CanInt() && v.Int() < 0 {
		return id{}, false
	}
	return id{kind, v.Interface()}, true
}

// pair reports whether two ids stand for each other. Two new ones do from now on.
func (b *bijection) pair(kafka, quire id) bool {
	if known, ok := b.toQuire[kafka]; ok {
		return known == quire
	}
	if _, taken := b.toKafka[quire]; taken {
		return false
	}
	b.toQuire[kafka], b.toKafka[quire] = quire, kafka
	return true
}

// forQuire returns Quire's id for one of Kafka's. An id that Kafka never gave
// is the script's own, and both brokers must give it back unchanged.
func (b *bijection) forQuire(kafka id) id {
	b.pair(kafka, kafka)
	if quire, ok := b.toQuire[kafka]; ok {
		return quire
	}
	return kafka
}

// translate returns a copy of a request with Quire's ids in place of Kafka's.
func (b *bijection) translate(req kmsg.Request) kmsg.Request {
	translated := overTheWire(req)
	visit("", reflect.ValueOf(translated), func(field string, v reflect.Value) {
		if kafka, ok := idOf(field, v); ok && field != "Host" { // In a request, that is an ACL's.
			v.Set(reflect.ValueOf(b.forQuire(kafka).value))
		}
		if field == "Records" {
			swapProducerID(v.Bytes(), func(kafka int64) int64 { return b.forQuire(id{producerID, kafka}).value.(int64) })
		}
	})
	return translated
}

// overTheWire returns a deep copy of a request, with only the fields that its version has.
func overTheWire(req kmsg.Request) kmsg.Request {
	decoded := kmsg.RequestForKey(req.Key())
	decoded.SetVersion(req.GetVersion())
	if err := decoded.ReadFrom(req.AppendTo(nil)); err != nil {
		panic(err) // kmsg reads whatever it writes.
	}
	return decoded
}

// visit calls do with each plain value in a message, and the name of its field.
func visit(field string, v reflect.Value, do func(field string, v reflect.Value)) {
	switch {
	case v.Kind() == reflect.Pointer:
		if !v.IsNil() {
			visit(field, v.Elem(), do)
		}
	case v.Kind() == reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() {
				visit(f.Name, value, do)
			}
		}
	case isList(v):
		for i := range v.Len() {
			visit(field, v.Index(i), do)
		}
	default:
		do(field, v)
	}
}

func isList(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8
}
