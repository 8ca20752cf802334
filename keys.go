package bollard

import (
	"cmp"
	"fmt"
	"strings"
)

// Keys is the source of every key that a network engine stores. A key reads
//
//	prefix:kind:name:{tag}scope:id
//
// where the tag identifies the key's partition, and the scope is often empty. The
// characters % : / { } in a name or a scope are percent-encoded; the id is as
// given. The zero value has the prefix "bollard".
type Keys struct {
	prefix string
}

// NewKeys returns the keys under a prefix, or under "bollard" if it is
// empty. Spaces around it and a colon at its end are dropped.
func NewKeys(prefix string) (Keys, error) {
	trimmed := strings.TrimSuffix(strings.TrimSpace(prefix), ":")
	switch {
	case prefix != "" && trimmed == "", len(trimmed) > 256:
		return Keys{}, fmt.Errorf("%w: prefix has %d usable bytes; it must have 1 to 256", ErrInvalid, len(trimmed))
	case strings.ContainsAny(trimmed, "{}"):
		return Keys{}, fmt.Errorf("%w: prefix has a brace, which would put every key in one Cluster slot", ErrInvalid)
	}
	return Keys{trimmed}, nil
}

// Root is the prefix itself.
func (k Keys) Root() string { return cmp.Or(k.prefix, "bollard") }

// Prefix is what all keys of a kind start with.
func (k Keys) Prefix(kind Kind) string { return k.Root() + ":" + kind.String() + ":" }

// NamePrefix is what all keys of a kind and name start with. So does each
// channel on which their changes are published.
func (k Keys) NamePrefix(kind Kind, name string) string {
	if kinds[kind].layout != verbatim {
		name = escapeField(name)
	}
	return k.Prefix(kind) + name + ":"
}

// Key is the stored form of key.
//
// A key of [KindBullMQ] reads prefix:bull:name:id, which is what BullMQ stores
// when its own prefix option is "prefix:bull".
func (k Keys) Key(key Key) string { return k.Part(key, "") }

// Part is a second stored key that belongs to key, in the same partition. It reads
// prefix:kind:name:{tag}scope/part:id.
func (k Keys) Part(key Key, part string) string {
	if kinds[key.Kind].layout == verbatim {
		return k.NamePrefix(key.Kind, key.Name) + key.ID
	}
	return k.formatKey(key, key.Partition(), part)
}

// PartitionPart is a stored key that all keys of one kind, name and partition share. It
// reads prefix:kind:name:{tag}/part:.
func (k Keys) PartitionPart(kind Kind, name string, partition int, part string) string {
	return k.formatKey(Key{Kind: kind, Name: name}, partition, part)
}

func (k Keys) formatKey(key Key, partition int, part string) string {
	if part != "" {
		part = "/" + escapeField(part)
	}
	return k.Root() + ":" + key.Kind.String() + ":" + escapeField(key.Name) +
		":{" + hashTags[2*partition:2*partition+2] + "}" + escapeField(key.Scope) + part + ":" + key.ID
}

// hashTags holds a two-byte hash tag for each partition. Their slots are evenly spaced,
// so primaries with equal slot ranges get equal shares.
const hashTags = "6uby25f9tfdbo2gg8c06po4vedm1faiqk4ca4hx563ez2sykz6rcabi7c9txgyp8"

var escaper = strings.NewReplacer("%", "%25", ":", "%3A", "/", "%2F", "{", "%7B", "}", "%7D")

func escapeField(s string) string {
	for i := range len(s) {
		switch s[i] {
		case '%', ':', '/', '{', '}':
			return escaper.Replace(s)
		}
	}
	return s
}
