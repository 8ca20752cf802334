package counter

import (
	"context"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// keyspace is the keys of one counter or sequence, and the store calls that both use.
type keyspace struct {
	store bollard.Store
	kind  bollard.Kind
	name  string
}

func (f *keyspace) newKey(id string) bollard.Key {
	return bollard.Key{Kind: f.kind, Name: f.name, ID: id}
}

func (f *keyspace) wrapError(op, key string, err error) error {
	return errs.Wrap(op, f.newKey(key), err)
}

func (f *keyspace) addAmount(ctx context.Context, op, key string, n int64, ttl time.Duration) (int64, error) {
	if err := validate.Key(key); err != nil {
		return 0, f.wrapError(op, key, err)
	}
	reply, err := f.store.CounterAdd(ctx, bollard.CounterAddRequest{Key: f.newKey(key), Amount: n, TTL: ttl})
	if err == nil && reply.Overflow {
		err = ErrOverflow
	}
	if err != nil {
		return 0, f.wrapError(op, key, err)
	}
	return reply.Value, nil
}

func (f *keyspace) swapValue(ctx context.Context, op, key string, r bollard.CounterSwapRequest) (bollard.CounterReply, error) {
	if err := validate.Key(key); err != nil {
		return bollard.CounterReply{}, f.wrapError(op, key, err)
	}
	r.Key = f.newKey(key)
	old, err := f.store.CounterSwap(ctx, r)
	return old, f.wrapError(op, key, err)
}

func (f *keyspace) readValue(ctx context.Context, op, key string) (int64, error) {
	if err := validate.Key(key); err != nil {
		return 0, f.wrapError(op, key, err)
	}
	reply, err := f.store.CounterGet(ctx, bollard.CounterGetRequest{Key: f.newKey(key)})
	return reply.Value, f.wrapError(op, key, err)
}
