package buffer

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestBudgetServesWaitersInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(10)
		budget.TryAcquire(8)
		granted := make(chan error, 1)
		go func() { granted <- budget.Acquire(t.Context(), 9) }()
		synctest.Wait()
		if len(granted) > 0 || budget.TryAcquire(1) {
			t.Fatal("the budget was exceeded, or a small request passed a waiting one")
		}
		budget.Release(8)
		if err := <-granted; err != nil || !budget.TryAcquire(1) || budget.TryAcquire(1) {
			t.Fatalf("after the grant (%v), exactly one byte should be left", err)
		}
	})
}

func TestRequestLargerThanTheBudgetRunsAlone(t *testing.T) {
	budget := NewBudget(10)
	if !budget.TryAcquire(1000) || budget.TryAcquire(1) {
		t.Fatal("an oversized request should take the whole budget")
	}
	budget.Release(1000)
	if !budget.TryAcquire(10) {
		t.Fatal("the budget did not come back")
	}
}

func TestAbandonedWaitTakesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(10)
		budget.TryAcquire(5)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := budget.Acquire(ctx, 6); !errors.Is(err, context.DeadlineExceeded) || !budget.TryAcquire(5) {
			t.Fatalf("got %v, and the rest of the budget should be free", err)
		}
	})
}
