package bollard

// Codec encodes and decodes the values of a cache, a session or a job. It must be safe for
// concurrent use. The default codec stores a string or a []byte unchanged, and any other type
// with encoding/json.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}
