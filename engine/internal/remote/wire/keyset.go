package wire

import "slices"

// KeySet collects the distinct keys of a command, so that a script reads each once.
type KeySet struct {
	Keys    []string
	indexes map[string]int // nil while a linear search is faster
}

const maxLinearSearchSize = 8

// NewKeySet returns a set with capacity for n keys.
func NewKeySet(n int) KeySet { return KeySet{Keys: make([]string, 0, n)} }

// Add inserts key if it is absent, and returns its zero-based index in Keys.
func (s *KeySet) Add(key string) int {
	if s.indexes == nil {
		if i := slices.Index(s.Keys, key); i >= 0 {
			return i
		}
		if len(s.Keys) == maxLinearSearchSize {
			s.indexes = make(map[string]int, cap(s.Keys))
			for i, k := range s.Keys {
				s.indexes[k] = i
			}
		}
	} else if i, known := s.indexes[key]; known {
		return i
	}
	if s.indexes != nil {
		s.indexes[key] = len(s.Keys)
	}
	s.Keys = append(s.Keys, key)
	return len(s.Keys) - 1
}

// DistinctKeys holds the keys of a batch whose reply has one item for each distinct key.
type DistinctKeys struct {
	Keys    []string
	indexes []int // for each call, the index of its key in Keys
}

// NewDistinctKeys collects the key of each of calls.
func NewDistinctKeys[C any](calls []C, getKey func(C) string) DistinctKeys {
	set, indexes := NewKeySet(len(calls)), make([]int, len(calls))
	for i, c := range calls {
		indexes[i] = set.Add(getKey(c))
	}
	return DistinctKeys{set.Keys, indexes}
}

// DistributeReply calls setReply with the index of each call and the item for its key. It fails
// with ErrBadReply unless there is one item for each key.
func (k DistinctKeys) DistributeReply[R any](items []R, setReply func(callIndex int, item *R)) error {
	if len(items) != len(k.Keys) {
		return ErrBadReply
	}
	for callIndex, keyIndex := range k.indexes {
		setReply(callIndex, &items[keyIndex])
	}
	return nil
}
