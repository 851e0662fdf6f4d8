package schema

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/gate"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/schema/internal/format"
)

const (
	// decodedAtOnce is how many payloads are decoded at the same time, each of another tenant.
	decodedAtOnce = 2
	// decodePatience bounds the wait for that turn, and for the schema to be parsed.
	decodePatience = 5 * time.Second
)

var (
	errDecodeBusy = errors.New("the node is busy with other schemas: try again")
	errNotShared  = errors.New("the topic is shared with this namespace, but its schemas are not: log in to the namespace that owns it")
)

// Decoded is a key or a value. It is zero for one that names no schema.
type Decoded struct {
	JSON []byte
	// ID and Type are the schema's, as far as they are known and the caller may know them.
	ID   int32
	Type string
}

// Decoder turns a topic's keys and values into JSON for one request. It is not safe for concurrent use.
type Decoder struct {
	registry *Registry
	// catalog is nil if the caller has no standing in the namespace that has the schemas.
	catalog  *Catalog
	maxBytes int
	synced   bool
	// readable remembers whether the caller may read each schema that has come up.
	readable map[*metapb.Schema]bool
}

// Decoder returns one for a topic's stored record, whose own namespace has its schemas. It yields no JSON above maxBytes.
func (r *Registry) Decoder(caller *auth.Caller, topic *metapb.Topic, maxBytes int) *Decoder {
	d := &Decoder{registry: r, maxBytes: maxBytes, readable: map[*metapb.Schema]bool{}}
	switch {
	case caller.Namespace == topic.Namespace:
		d.catalog = r.catalog(r.meta.View(), caller)
	case r.guard.Manages(caller, topic.Namespace):
		d.catalog = r.catalog(r.meta.View(), caller.AsManagerOf(topic.Namespace))
	}
	return d
}

// Decode takes a key or a value, and its KeyHeader or ValueHeader if it has one. An error says why a
// payload that seems to name a schema was not decoded.
func (d *Decoder) Decode(ctx context.Context, payload, header []byte) (decoded Decoded, err error) {
	marked := payload
	if header != nil {
		marked = header
	}
	mark := markOf(marked)
	// Plenty of binary data starts as a mark does: a small number in eight bytes looks like the id 0.
	if mark == nil || header == nil && mark[0] == markID && idIn(mark) <= 0 && (d.catalog == nil || d.catalog.schema(idIn(mark)) == nil) {
		return decoded, nil
	}
	schema, err := d.find(ctx, mark)
	switch {
	case schema == nil && header == nil && mark[0] == markGUID:
		return decoded, nil
	case mark[0] == markID:
		decoded.ID = idIn(mark)
	}
	if err != nil {
		return decoded, err
	}
	decoded.ID, decoded.Type = schema.Id, schema.Type.String()
	parsed, err := d.parse(ctx, schema)
	if err != nil {
		return decoded, err
	}
	message, rest, err := parsed.Message(marked[len(mark):])
	if err != nil {
		return decoded, fmt.Errorf("it names no message of schema %d: %s", schema.Id, clip(err.Error()))
	}
	if header == nil {
		payload = rest
	}
	leave, err := d.enter(ctx, d.registry.decoding)
	if err != nil {
		return decoded, err
	}
	defer leave()
	if decoded.JSON, err = message.Decode(payload, d.maxBytes); err != nil && !errors.Is(err, format.ErrTooLarge) {
		err = fmt.Errorf("it does not fit schema %d: %s", schema.Id, clip(err.Error()))
	}
	return decoded, err
}

// find also returns a schema that the caller may not read, with the error.
func (d *Decoder) find(ctx context.Context, mark []byte) (*metapb.Schema, error) {
	if d.catalog == nil {
		return nil, errNotShared
	}
	schema := d.lookUp(mark)
	if schema == nil && !d.synced { // It may have been registered a moment ago, at another node.
		d.synced = true
		ctx, cancel := context.WithTimeout(ctx, stalePatience)
		defer cancel()
		if view, err := d.registry.meta.Sync(ctx); err == nil {
			d.catalog.view = view
			schema = d.lookUp(mark)
		}
	}
	switch {
	case schema == nil:
		return nil, fmt.Errorf("schema %s is not registered", spell(mark))
	case !d.mayRead(schema):
		return schema, fmt.Errorf("%s needs %s on a topic that uses schema %s", d.catalog.caller.Principal, auth.Describe, spell(mark))
	}
	return schema, nil
}

// lookUp prefers, among those with one GUID, a schema that the caller may read.
func (d *Decoder) lookUp(mark []byte) (schema *metapb.Schema) {
	c := d.catalog
	if mark[0] == markID {
		return c.schema(idIn(mark))
	}
	for schema = range c.view.SchemasWithGUID(c.namespace, mark[1:]) {
		if d.mayRead(schema) {
			break
		}
	}
	return schema
}

// mayRead leaves no trace in the audit log: the caller has asked for records, and not for this schema.
func (d *Decoder) mayRead(schema *metapb.Schema) bool {
	readable, known := d.readable[schema]
	if !known {
		readable = d.catalog.mayRead(schema)
		d.readable[schema] = readable
	}
	return readable
}

func (d *Decoder) parse(ctx context.Context, schema *metapb.Schema) (format.Schema, error) {
	if parsed := d.registry.parsed.peek(schema); parsed != nil {
		return parsed, nil
	}
	leave, err := d.enter(ctx, d.registry.parsing)
	if err != nil {
		return nil, err
	}
	defer leave()
	return d.catalog.parseStored(schema)
}

func (d *Decoder) enter(ctx context.Context, g *gate.Gate) (leave func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, decodePatience)
	defer cancel()
	leave, ok := g.Enter(ctx, metapb.TenantOf(d.catalog.namespace))
	if !ok {
		return nil, errDecodeBusy
	}
	return leave, nil
}
