package raftmeta

import (
	"context"
	"slices"
	"sync"
)

// rounds lets concurrent callers share the work of answering them. One round
// runs at a time, and serves only callers that came before it began.
type rounds[Question, Answer any] struct {
	// run answers each question, or fails them all. It must end by itself.
	run func([]Question) ([]Answer, error)
	// fit returns how many of the waiting questions, at least one, go into a round. Nil means all.
	fit func([]Question) int

	mu      sync.Mutex
	waiting []*turn[Question, Answer]
	running bool
}

type turn[Question, Answer any] struct {
	question Question
	done     chan struct{}
	answer   Answer
	err      error
}

// ask waits for the next round. A caller that gives up leaves nothing queued.
func (r *rounds[Question, Answer]) ask(ctx context.Context, question Question) (Answer, error) {
	own := &turn[Question, Answer]{question: question, done: make(chan struct{})}
	r.mu.Lock()
	r.waiting = append(r.waiting, own)
	if !r.running {
		r.running = true
		go r.serve()
	}
	r.mu.Unlock()

	select {
	case <-own.done:
		return own.answer, own.err
	case <-ctx.Done():
		r.mu.Lock()
		defer r.mu.Unlock()
		if i := slices.Index(r.waiting, own); i >= 0 {
			r.waiting = slices.Delete(r.waiting, i, i+1)
		}
		var none Answer
		return none, ctx.Err()
	}
}

// serve runs rounds until nobody waits.
func (r *rounds[Question, Answer]) serve() {
	for turns, questions := r.next(); len(turns) > 0; turns, questions = r.next() {
		answers, err := r.run(questions)
		for i, t := range turns {
			if t.err = err; err == nil {
				t.answer = answers[i]
			}
			close(t.done)
		}
	}
}

func (r *rounds[Question, Answer]) next() ([]*turn[Question, Answer], []Question) {
	r.mu.Lock()
	defer r.mu.Unlock()
	questions := make([]Question, len(r.waiting))
	for i, t := range r.waiting {
		questions[i] = t.question
	}
	if r.running = len(questions) > 0; r.running && r.fit != nil {
		questions = questions[:r.fit(questions)]
	}
	turns := r.waiting[:len(questions)]
	r.waiting = slices.Clone(r.waiting[len(questions):])
	return turns, questions
}
