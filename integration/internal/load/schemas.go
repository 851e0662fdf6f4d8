package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/history"
	"github.com/quiremq/quire/internal/pace"
)

const (
	registrars    = 2
	registerPause = 500 * time.Millisecond
	// registryPatience exceeds the time that a node waits for a Raft leader.
	registryPatience = 10 * time.Second
	// frameBytes is a zero and a schema's id.
	frameBytes = 5
)

// Guards has every topic validate its payloads, and adds clients that register schemas and send bad records.
type Guards struct {
	// Registries are the URLs of the nodes' HTTP ports, which HTTP can call.
	Registries []string
	HTTP       *http.Client
	// Stranger may describe the topics, and no more.
	Stranger Login
}

// schemas is the load on the registry.
type schemas struct {
	nodes []*sr.Client
	// first has the id of each topic's first schema. It is fixed before any client starts.
	first map[string]int
	// newest is the id that the idempotent producers' topic got last.
	newest atomic.Int64
}

func (l *Load) openRegistries() {
	l.schemas.first = map[string]int{}
	for _, url := range l.config.Guards.Registries {
		node, err := sr.NewClient(sr.URLs(url), sr.HTTPClient(l.config.Guards.HTTP), sr.BasicAuth(l.config.Login.User, l.config.Login.Password))
		if err != nil {
			l.t.Fatal(err)
		}
		l.schemas.nodes = append(l.schemas.nodes, node)
	}
}

func subjectOf(topic string) string { return topic + "-value" }

// schemaNamed differs from the others in a field that takes no bytes, so every payload fits them all.
func schemaNamed(name string) sr.Schema {
	return sr.Schema{Schema: fmt.Sprintf(
		`{"type": "record", "name": "Load", "fields": [{"name": "payload", "type": "bytes"}, {"name": %q, "type": "null", "default": null}]}`, name)}
}

func frame(id int, payload []byte) []byte {
	return append(binary.AppendVarint(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), int64(len(payload))), payload...)
}

// encode returns a value that a topic takes. A tombstone stays one.
func (l *Load) encode(topic string, payload []byte) []byte {
	if l.config.Guards == nil || payload == nil {
		return payload
	}
	return frame(l.schemas.first[topic], payload)
}

// encodeNewest names a schema that the broker may have yet to hear of. Only one producer
// does, so that the others go on writing through a broker that is cut off from the metadata.
func (l *Load) encodeNewest(payload []byte) []byte {
	if id := l.schemas.newest.Load(); id != 0 {
		return frame(int(id), payload)
	}
	return l.encode(topic, payload)
}

// decode undoes encode. Every record that any client reads comes through here.
func (l *Load) decode(r *kgo.Record) []byte {
	if l.config.Guards == nil || r.Value == nil {
		return r.Value
	}
	if flaw, bad := bytes.CutPrefix(r.Key, []byte(badKeyPrefix)); bad {
		l.t.Errorf("%s in %s/%d at offset %d: it %s", history.BadRecordStored, r.Topic, r.Partition, r.Offset, flaw)
		return nil
	}
	if len(r.Value) > frameBytes && r.Value[0] == 0 {
		id := int(binary.BigEndian.Uint32(r.Value[1:]))
		size, sizeBytes := binary.Varint(r.Value[frameBytes:])
		payload := r.Value[frameBytes+max(sizeBytes, 0):]
		if size == int64(len(payload)) && (id == l.schemas.first[r.Topic] || r.Topic == topic) {
			return payload
		}
	}
	l.t.Errorf("%s/%d has a damaged frame at offset %d", r.Topic, r.Partition, r.Offset)
	return nil
}

// register reports whether the schema was acknowledged. Faults explain all but a refusal.
func (l *Load) register(ctx context.Context, node *sr.Client, topic, name string) (id int, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, registryPatience)
	defer cancel()
	id, err := node.RegisterSchema(ctx, subjectOf(topic), schemaNamed(name), -1, -1)
	if status := statusOf(err); status != 0 && status < http.StatusInternalServerError {
		l.t.Errorf("registering %s in %s was refused with status %d: %v", name, subjectOf(topic), status, err)
	}
	if err == nil {
		l.locked(func() {
			l.guards.Registrations = append(l.guards.Registrations, history.Registration{Subject: subjectOf(topic), Name: name, ID: id})
		})
	}
	return id, err == nil
}

// statusOf returns 0 unless the registry has answered with an error.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*sr.ResponseError](err); ok {
		return refusal.StatusCode
	}
	return 0
}

func (l *Load) registerFirst(topic string) {
	name := fmt.Sprintf("first_%d_%x", l.config.Seed, topic)
	harness.Eventually(l.t, "the first schema of "+topic, func() (ok bool) {
		l.schemas.first[topic], ok = l.register(l.t.Context(), l.schemas.nodes[0], topic, name)
		return ok
	})
}

// evolve keeps adding versions to one subject, through any node.
func (l *Load) evolve(ctx context.Context, registrar int, random *rand.Rand) {
	for n := 0; pace.Sleep(ctx, registerPause); n++ {
		node := l.schemas.nodes[random.IntN(len(l.schemas.nodes))]
		if id, ok := l.register(ctx, node, topic, fmt.Sprintf("later_%d_%d_%d", l.config.Seed, registrar, n)); ok {
			l.schemas.newest.Store(int64(id))
		}
	}
}

// lookUpSchemas follows the end of the load. It asks the nodes in turn.
func (l *Load) lookUpSchemas() {
	for i := range l.guards.Registrations {
		r := &l.guards.Registrations[i]
		harness.Eventually(l.t, "the registry to answer for "+r.Name, func() bool {
			found, err := l.schemas.nodes[i%len(l.schemas.nodes)].LookupSchema(l.t.Context(), r.Subject, schemaNamed(r.Name))
			if r.FinalID = found.ID; err != nil {
				r.FinalID = history.NoSchema
			}
			return err == nil || statusOf(err) == http.StatusNotFound
		})
	}
}

func (l *Load) deleteSubjects() {
	for topic := range l.schemas.first {
		for _, how := range []sr.DeleteHow{sr.SoftDelete, sr.HardDelete} {
			harness.Eventually(l.t, "the deletion of "+subjectOf(topic), func() bool {
				_, err := l.schemas.nodes[0].DeleteSubject(l.t.Context(), subjectOf(topic), how)
				return err == nil || statusOf(err) == http.StatusNotFound
			})
		}
	}
}
