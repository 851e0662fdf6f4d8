package schema

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/schema/internal/format"
	"github.com/quiremq/quire/internal/settings"
)

// part is the keys or the values.
type part struct {
	level                settings.Validation
	name, header, suffix string

	// Most records are like the one before, which these describe: its mark, and its type if that is registered.
	mark     [guidBytes]byte
	markSize int
	schema   *metapb.Schema
	parsed   format.Schema
	message  format.Message
}

// Inspect implements batch.Inspector. A null key or value has no schema, and passes.
func (v *Validator) Inspect(key, value []byte, headers batch.Headers) error {
	if v.key.level != settings.ValidateNothing && key != nil {
		if err := v.check(&v.key, key, headers); err != nil {
			return err
		}
	}
	if v.value.level != settings.ValidateNothing && value != nil {
		return v.check(&v.value, value, headers)
	}
	return nil
}

func (v *Validator) check(p *part, payload []byte, headers batch.Headers) error {
	marked, inHeader := payload, false
	if len(headers) > 0 {
		header, err := p.headerIn(headers)
		if err != nil {
			return err
		}
		if inHeader = header != nil; inHeader {
			marked = header
		}
	}
	if p.markSize == 0 || !bytes.HasPrefix(marked, p.mark[:p.markSize]) {
		if err := v.identify(p, marked, inHeader); err != nil {
			return err
		}
	}
	if p.parsed == nil {
		return nil
	}
	message, rest, err := p.parsed.Message(marked[p.markSize:])
	if err != nil {
		return fmt.Errorf("the %s names no message of schema %d: %s", p.name, p.schema.Id, clip(err.Error()))
	}
	if v.strategy != settings.TopicSubjects && message != p.message {
		if err := v.checkType(p, message); err != nil {
			return err
		}
	}
	if p.level != settings.ValidatePayload {
		return nil
	}
	if !inHeader {
		payload = rest
	}
	if !v.hasTime(len(payload)) {
		return errLater
	}
	if err := message.Check(payload); err != nil {
		return fmt.Errorf("the %s does not fit schema %d: %s", p.name, p.schema.Id, clip(err.Error()))
	}
	return nil
}

// headerIn refuses headers that disagree, as some consumers read the first and others the last.
func (p *part) headerIn(headers batch.Headers) (found []byte, err error) {
	seen := false
	for name, value := range headers.All() {
		if string(name) != p.header {
			continue
		}
		if seen && (!bytes.Equal(found, value) || (found == nil) != (value == nil)) {
			return nil, fmt.Errorf("it has two different %s headers", p.header)
		}
		found, seen = value, true
	}
	return found, nil
}

// identify makes the part describe a new mark.
func (v *Validator) identify(p *part, marked []byte, inHeader bool) (err error) {
	p.markSize, p.schema, p.parsed, p.message = 0, nil, nil, nil
	mark := markOf(marked)
	switch {
	case mark != nil:
	case inHeader:
		return fmt.Errorf("the %s header holds no schema id", p.header)
	default:
		return fmt.Errorf("the %s has no schema id, neither at its start nor in a %s header", p.name, p.header)
	}
	if v.strategy == settings.TopicSubjects {
		p.schema, err = v.marked(p, mark, v.topic+p.suffix)
	} else {
		p.schema, err = v.marked(p, mark, "")
	}
	if err == nil && (p.level == settings.ValidatePayload || v.strategy != settings.TopicSubjects) {
		p.parsed, err = v.parsedAlready(p.schema)
	}
	if err == nil {
		p.markSize = copy(p.mark[:], mark)
	}
	return err
}

// checkType is for the strategies in which the subject follows from the record's type.
func (v *Validator) checkType(p *part, message format.Message) error {
	subject := message.Name()
	if subject == "" {
		return fmt.Errorf("the %s's schema %d gives it no name, which the topic's subject strategy needs", p.name, p.schema.Id)
	}
	if v.strategy == settings.TopicRecordSubjects {
		subject = v.topic + "-" + subject
	}
	_, err := v.marked(p, p.mark[:p.markSize], subject)
	if err == nil {
		p.message = message
	}
	return err
}

// marked returns the schema that a mark names, which must be a live version of the subject unless that is empty.
func (v *Validator) marked(p *part, mark []byte, subject string) (*metapb.Schema, error) {
	known := false
	fits := func(schema *metapb.Schema) bool {
		known = true
		return subject == "" || v.view.SubjectHas(v.namespace, v.target(subject), schema.Id)
	}
	if mark[0] == markGUID {
		for schema := range v.view.SchemasWithGUID(v.namespace, mark[1:]) {
			if fits(schema) {
				return schema, nil
			}
		}
	} else if schema := v.schema(idIn(mark)); schema != nil && fits(schema) {
		return schema, nil
	}
	v.missed = true
	switch {
	case v.byAlias:
		return nil, fmt.Errorf("the %s's schema %s is not a version of the subject in the namespace that shares this topic", p.name, spell(mark))
	case !known:
		return nil, fmt.Errorf("the %s's schema %s is not registered", p.name, spell(mark))
	}
	return nil, errors.New(clip(fmt.Sprintf("the %s's schema %s is not a version of subject %q", p.name, spell(mark), subject)))
}
