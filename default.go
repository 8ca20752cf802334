package bollard

import "sync/atomic"

var defaultStore atomic.Pointer[Store]

// SetDefault makes s the store that [Default] returns. It does not close the
// previous one, and features created earlier keep the store they were given.
func SetDefault(s Store) { defaultStore.Store(&s) }

// Default returns the store given to [SetDefault], or nil. A feature rejects a
// nil store with [ErrNoStore].
func Default() Store {
	if s := defaultStore.Load(); s != nil {
		return *s
	}
	return nil
}
