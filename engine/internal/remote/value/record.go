package value

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// The stored format, which format.lua and tags.lua in script/lua/value define.
const (
	valueMagic, tagMagic = "bv\x01", "bt\x01"
	minHeaderSize        = 43 // without a token hash or tags
	tagSize              = 27
	tagPartPrefix        = "tag="
)

// tagRef is a tag as a value's header records it.
type tagRef struct{ name, version string }

// decodeValue decodes the header that encoded starts with. The remaining bytes are the data.
func decodeValue(encoded string) (v bollard.Value, tags []tagRef, err error) {
	const pending, flagLimit = 1, 4
	decoder := wire.Decoder{Remaining: encoded}
	if decoder.ReadBytes(len(valueMagic)) != valueMagic {
		return v, nil, fmt.Errorf("%w: the value has an unknown format", bollard.ErrCorrupt)
	}
	flags := decoder.ReadBytes(1)[0]
	size := binary.LittleEndian.Uint32([]byte(decoder.ReadBytes(4)))
	v.Version, v.Pending = binary.LittleEndian.Uint64([]byte(decoder.ReadBytes(8))), flags&pending != 0
	v.Created, v.Deadline, v.Idle = decoder.ReadDouble(), decoder.ReadDouble(), time.Duration(decoder.ReadDouble())*time.Millisecond
	decoder.ReadBytes(int(decoder.ReadBytes(1)[0])) // the token hash
	for n := decoder.ReadUint16(); n > 0 && !decoder.Truncated; n-- {
		tags = append(tags, tagRef{version: decoder.ReadBytes(8), name: decoder.ReadBytes(decoder.ReadUint16())})
	}
	if decoder.Truncated || flags >= flagLimit || v.Version == 0 || int64(size) != int64(len(encoded)-len(decoder.Remaining)) {
		return bollard.Value{}, nil, fmt.Errorf("%w: the value has an invalid header", bollard.ErrCorrupt)
	}
	v.Data, v.Expires = decoder.Remaining, v.Deadline
	return v, tags, nil
}

// matchesStoredTag reports whether encoded, the stored form of the tag, still has the recorded
// version.
func (t tagRef) matchesStoredTag(encoded string) bool {
	return len(encoded) == tagSize && encoded[:len(tagMagic)+len(t.version)] == tagMagic+t.version
}

// getStoredSize returns the size of the header and the data that r writes.
func getStoredSize(r *bollard.ValuePutRequest) int {
	size := minHeaderSize + len(r.TokenHash) + len(r.Data)
	for _, tag := range r.Tags {
		size += 10 + len(tag)
	}
	return size
}

func getTagKey(keys *bollard.Keys, kind bollard.Kind, name string, partition int, tag string) string {
	return keys.PartitionPart(kind, name, partition, tagPartPrefix+tag)
}

func getIndexKey(keys *bollard.Keys, key bollard.Key) string {
	key.ID = ""
	return keys.Part(key, "index")
}
