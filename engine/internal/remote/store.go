// Package remote is the one network Store. The redis and valkey engines each supply a
// [transport.Transport]. The scripts, the stored bytes, the batching and the classification of
// errors are shared, so the two engines behave alike and share state.
//
// Imports run one way: remote, an operation family such as limit, dispatch, script, transport.
package remote

import (
	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/counter"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/inspect"
	"github.com/bollard-go/bollard/engine/internal/remote/lease"
	"github.com/bollard-go/bollard/engine/internal/remote/limit"
	"github.com/bollard-go/bollard/engine/internal/remote/queue"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/value"
	"github.com/bollard-go/bollard/engine/internal/remote/workflow"
)

// DefaultTimeout bounds a call unless Options.Timeout is set.
const DefaultTimeout = dispatch.DefaultTimeout

// Options has the fields of the engines' Options.
type Options = dispatch.Options

// Each family calls its type Store, so embedding them together needs distinct names.
type (
	limitStore    = limit.Store
	leaseStore    = lease.Store
	counterStore  = counter.Store
	valueStore    = value.Store
	queueStore    = queue.Store
	workflowStore = workflow.Store
	inspectStore  = inspect.Store
)

// store composes the operation families. The dispatcher supplies the methods that belong to none.
type store struct {
	*dispatch.Dispatcher
	limitStore
	leaseStore
	counterStore
	valueStore
	queueStore
	workflowStore
	inspectStore
}

// New returns a store over the user's own client. It does no I/O and starts no goroutine. op names
// the caller in errors.
func New(op string, t transport.Transport, o Options) (bollard.Store, error) {
	return newStore(op, t, dispatch.Pool{}, o)
}

func newStore(op string, t transport.Transport, pool dispatch.Pool, o Options) (bollard.Store, error) {
	d, err := dispatch.New(op, t, pool, o)
	if err != nil {
		return nil, err
	}
	return &store{
		Dispatcher:    d,
		limitStore:    limit.Store{Dispatcher: d},
		leaseStore:    lease.Store{Dispatcher: d},
		counterStore:  counter.Store{Dispatcher: d},
		valueStore:    value.Store{Dispatcher: d},
		queueStore:    queue.Store{Dispatcher: d},
		workflowStore: workflow.Store{Dispatcher: d},
		inspectStore:  inspect.Store{Dispatcher: d},
	}, nil
}
