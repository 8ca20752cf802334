package lock_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

func TestLock_NilIsNotHeld(t *testing.T) {
	t.Parallel()
	var k *lock.Lock
	testutil.RequireErrorIs(t, k.Release(t.Context()), lock.ErrNotHeld)
	testutil.RequireErrorIs(t, k.Extend(t.Context(), second), lock.ErrNotHeld)
	testutil.RequireErrorIs(t, context.Cause(k.Context()), lock.ErrNotHeld)
	testutil.RequireEqual(t, k.Key()+k.Token(), "")
	testutil.RequireEqual(t, k.Fence(), 0)
	testutil.RequireEqual(t, k.String(), "<nil>")
}

func TestLock_OmitsKeyAndTokenFromText(t *testing.T) {
	t.Parallel()
	const key = "alice@example.com"
	ctx, store := t.Context(), memory.New(memory.Options{})
	defer store.Close()
	l := newLocker(store, longTTLOptions)
	k := testutil.Must(l.Acquire(ctx, key))
	errLocked := testutil.ErrorOf(l.TryAcquire(ctx, key))
	testutil.RequireNoError(t, k.Release(ctx))
	for _, value := range []any{
		k, errLocked, k.Release(ctx), k.Extend(ctx, second),
		testutil.ErrorOf(l.Resume(ctx, key, k.Token())), testutil.ErrorOf(l.Resume(ctx, key, k.Token()+"x")),
	} {
		if text := fmt.Sprintf("%+v", value); value == nil || strings.Contains(text, key) || strings.Contains(text, k.Token()) {
			t.Errorf("text is %q, expected a description without the key and token", text)
		}
	}
}
