package bollard_test

import (
	"context"
	"errors"
	"path"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
	"github.com/bollard-go/bollard/session"
)

// newFeatures returns one value of each type whose methods call a store.
func newFeatures(ctx context.Context, s bollard.Store) []any {
	locks, jobs := testutil.Must(lock.New(s, "n", lock.Options{TTL: time.Hour})), testutil.Must(queue.New[string](s, "n", queue.Options{}))
	testutil.Must(jobs.Enqueue(ctx, ""))
	return []any{
		testutil.Must(limiter.New(s, "n", limiter.FixedWindow{Limit: 9, Window: time.Hour})),
		locks, testutil.Must(locks.Acquire(ctx, "held")),
		jobs, testutil.Must(jobs.Claim(ctx, 1))[0],
		testutil.Must(cache.New[string](s, "n", cache.Options{})),
		testutil.Must(session.New[string](s, "n", session.Options{})),
		testutil.Must(counter.New(s, "n", counter.Options{})), testutil.Must(counter.NewSequence(s, "n")),
	}
}

// newArgument returns a valid value for a parameter of type t.
func newArgument(t reflect.Type, text string) reflect.Value {
	switch {
	case t == reflect.TypeFor[queue.Period]():
		return reflect.ValueOf(queue.Hourly)
	case t == reflect.TypeFor[error]():
		return reflect.ValueOf(errors.New("failed"))
	case t == reflect.TypeFor[[]string]():
		return reflect.ValueOf([]string{text, text})
	case t.Kind() == reflect.String:
		return reflect.ValueOf(text)
	case t.Kind() == reflect.Func:
		return reflect.MakeFunc(t, func([]reflect.Value) []reflect.Value { panic("called without a store") })
	case reflect.TypeFor[int]().ConvertibleTo(t):
		return reflect.ValueOf(1).Convert(t)
	}
	return reflect.Zero(t)
}

// callEveryMethod calls each method of features that does I/O, and passes the result to verify
// with the key that it used.
func callEveryMethod(ctx context.Context, features []any, verify func(op, key string, err error)) {
	for _, feature := range features {
		pkg := path.Base(reflect.TypeOf(feature).Elem().PkgPath())
		key := strings.Repeat("a", 32) // valid as a key and as a lock's token
		if pkg == "session" {
			key = key[:24] // valid as a session's ID
		}
		for m, method := range reflect.ValueOf(feature).Methods() {
			op, signature := pkg+"."+m.Name, method.Type()
			if signature.NumIn() == 0 || signature.In(0) != reflect.TypeFor[context.Context]() || op == "queue.Work" || op == "queue.Schedule" || op == "queue.WaitForJob" {
				continue // it does no I/O, or keeps running through a failure
			}
			args, call := []reflect.Value{reflect.ValueOf(ctx)}, method.Call
			for i := 1; i < signature.NumIn(); i++ {
				args = append(args, newArgument(signature.In(i), key))
			}
			if signature.IsVariadic() {
				call = method.CallSlice
			}
			results := call(args)
			err, _ := reflect.TypeAssert[error](results[len(results)-1])
			verify(op, key, err)
		}
	}
}

func TestFeatures_ReportStoreFailureWithOperationAndNoKey(t *testing.T) {
	for expected, injectFailure := range map[error]func(*memory.Store){
		bollard.ErrUnavailable: func(s *memory.Store) { s.SetError(errors.New("down")) },
		bollard.ErrClosed:      func(s *memory.Store) { _ = s.Close() },
	} {
		s := memory.New(memory.Options{})
		features := newFeatures(t.Context(), s)
		injectFailure(s)
		callEveryMethod(t.Context(), features, func(op, key string, err error) {
			if e, ok := errors.AsType[*bollard.Error](err); !ok || e.Op != op || !errors.Is(err, expected) {
				t.Errorf("%s: actual %v, expected %q", op, err, expected)
			} else if strings.Contains(err.Error(), key) {
				t.Errorf("%s: the error text contains the key: %v", op, err)
			}
		})
		_ = s.Close()
	}
}

func TestFeatures_DoNotBlameStoreForCanceledContext(t *testing.T) {
	s := memory.New(memory.Options{})
	defer s.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	canceledCount := 0
	callEveryMethod(ctx, newFeatures(t.Context(), s), func(op, _ string, err error) {
		if !errors.Is(err, context.Canceled) {
			return // a call that releases something ignores cancellation
		}
		if canceledCount++; !errors.Is(err, bollard.ErrUnavailable) || strings.Contains(err.Error(), "store unavailable") {
			t.Errorf("%s: actual %v, expected an ErrUnavailable whose text does not blame the store", op, err)
		}
	})
	if canceledCount < 40 {
		t.Errorf("only %d methods reported the cancellation", canceledCount)
	}
}

func TestNew_RejectsInvalidArguments(t *testing.T) {
	s := memory.New(memory.Options{})
	defer s.Close()
	for op, create := range map[string]func(bollard.Store, string, time.Duration) error{
		"limiter.New": func(s bollard.Store, name string, d time.Duration) error {
			return testutil.ErrorOf(limiter.New(s, name, limiter.FixedWindow{Limit: 1, Window: d}))
		},
		"lock.New": func(s bollard.Store, name string, d time.Duration) error {
			return testutil.ErrorOf(lock.New(s, name, lock.Options{TTL: d}))
		},
		"queue.New": func(s bollard.Store, name string, d time.Duration) error {
			return testutil.ErrorOf(queue.New[int](s, name, queue.Options{Lease: d}))
		},
		"cache.New": func(s bollard.Store, name string, d time.Duration) error {
			return testutil.ErrorOf(cache.New[int](s, name, cache.Options{TTL: d}))
		},
		"session.New": func(s bollard.Store, name string, d time.Duration) error {
			return testutil.ErrorOf(session.New[int](s, name, session.Options{Lifetime: d}))
		},
		"counter.New": func(s bollard.Store, name string, d time.Duration) error {
			return testutil.ErrorOf(counter.New(s, name, counter.Options{TTL: d}))
		},
	} {
		for argument, c := range map[string]struct{ err, expected error }{
			"a nil store":         {create(nil, "n", time.Second), bollard.ErrNoStore},
			"an empty name":       {create(s, "", time.Second), bollard.ErrInvalid},
			"a negative duration": {create(s, "n", -time.Second), bollard.ErrInvalid},
		} {
			if e, ok := errors.AsType[*bollard.Error](c.err); !ok || e.Op != op || !errors.Is(e, c.expected) {
				t.Errorf("%s with %s: actual %v, expected %q", op, argument, c.err, c.expected)
			}
		}
	}
}

// secondItemFailingStore is a store on which the second item of each batch fails.
type secondItemFailingStore struct{ bollard.Store }

func corruptSecondItem[T any](outcomes []bollard.Outcome[T], err error) ([]bollard.Outcome[T], error) {
	outcomes[1].Err = bollard.ErrCorrupt
	return outcomes, err
}

func (s secondItemFailingStore) LimitTakeMany(ctx context.Context, r bollard.LimitListRequest) ([]bollard.Outcome[bollard.LimitReply], error) {
	return corruptSecondItem(s.Store.LimitTakeMany(ctx, r))
}

func (s secondItemFailingStore) CounterGetMany(ctx context.Context, r bollard.CounterGetManyRequest) ([]bollard.Outcome[bollard.CounterReply], error) {
	return corruptSecondItem(s.Store.CounterGetMany(ctx, r))
}

func (s secondItemFailingStore) ValueGetMany(ctx context.Context, r bollard.ValueGetManyRequest) ([]bollard.Outcome[bollard.Value], error) {
	return corruptSecondItem(s.Store.ValueGetMany(ctx, r))
}

func (s secondItemFailingStore) ValueDelete(ctx context.Context, r bollard.ValueDeleteRequest) ([]bollard.Outcome[bool], error) {
	return corruptSecondItem(s.Store.ValueDelete(ctx, r))
}

func (s secondItemFailingStore) JobAddMany(ctx context.Context, r bollard.JobAddManyRequest) ([]bollard.Outcome[struct{}], error) {
	outcomes, err := s.Store.JobAddMany(ctx, r)
	outcomes[1].Err = bollard.ErrOutcomeUnknown
	return outcomes, err
}

func TestBatchError_NamesFirstFailedKey(t *testing.T) {
	ctx, s, keys := t.Context(), secondItemFailingStore{memory.New(memory.Options{})}, []string{"a", "b", "c"}
	defer s.Close()
	entries, texts := testutil.Must(cache.New[int](s, "n", cache.Options{})), testutil.Must(queue.New[string](s, "n", queue.Options{}))
	for i, payload := range []string{"1", "not a number", "3"} {
		testutil.Must(texts.Enqueue(ctx, payload, queue.ID(keys[i])))
	}
	for _, err := range []error{
		testutil.ErrorOf(testutil.Must(limiter.New(s, "n", limiter.FixedWindow{Limit: 1, Window: time.Hour})).AllowBatch(ctx, keys)),
		testutil.ErrorOf(testutil.Must(counter.New(s, "n", counter.Options{})).GetMany(ctx, keys)),
		testutil.ErrorOf(entries.GetMany(ctx, keys)),
		entries.Delete(ctx, keys...),
		testutil.ErrorOf(testutil.Must(queue.New[int](s, "n", queue.Options{})).List(ctx, queue.Ready, queue.ListOptions{})),
	} {
		e, _ := errors.AsType[*bollard.Error](err)
		batch, ok := errors.AsType[*bollard.BatchError](err)
		if !ok || !strings.HasSuffix(e.Key, ":n:b") || batch.Errs[0] != nil || !errors.Is(batch.Errs[1], bollard.ErrCorrupt) {
			t.Errorf("actual %v, expected ErrCorrupt for b only", err)
		}
	}
	ids, err := texts.EnqueueMany(ctx, keys)
	if e, ok := errors.AsType[*bollard.Error](err); !ok || e.Key != "queue:n:"+ids[1] {
		t.Errorf("actual %v, expected an error for the job %q", err, ids[1])
	}
}
