package deepcopy_test

import (
	"encoding/json"
	"math/big"
	"reflect"
	"testing"
	"time"

	"github.com/bollard-go/bollard/cache/internal/deepcopy"
	"github.com/bollard-go/bollard/internal/testutil"
)

type embedded struct{ Promoted []int }

type namedPointer *int

type document struct {
	embedded
	At       time.Time
	Next     *document
	Named    namedPointer
	Matrix   [1][]int
	Fields   map[string]any
	Raw      json.RawMessage
	Nil      []int
	Empty    []int
	internal *int
}

func newDocument() document {
	return document{
		Promoted: []int{1}, At: time.Unix(1, 0), Next: &document{Nil: []int{1}}, Named: new(1), Matrix: [1][]int{{1}},
		Fields: map[string]any{"list": []any{map[string]any{"a": 1.0}}, "null": nil}, Raw: json.RawMessage("1"), Empty: []int{},
	}
}

func TestCopy_SharesNoMemory(t *testing.T) {
	original := newDocument()
	copied, isCopied := deepcopy.Copy(original)
	testutil.RequireEqual(t, isCopied && reflect.DeepEqual(copied, original), true, "the copy is equal")
	copied.Promoted[0], copied.Next.Nil[0], *copied.Named, copied.Matrix[0][0], copied.Raw[0] = 2, 2, 2, 2, '2'
	copied.Fields["list"].([]any)[0].(map[string]any)["a"], copied.Fields["added"] = 2.0, 1
	testutil.RequireEqual(t, reflect.DeepEqual(original, newDocument()), true, "the original is unchanged")
}

// indexedList has a field that points into another.
type indexedList struct {
	Items []int
	First *int
}

func (*indexedList) UnmarshalJSON([]byte) error { return nil }

func TestCopy_RejectsUnsupportedValues(t *testing.T) {
	cyclic := &document{}
	cyclic.Next, cyclic.Fields = cyclic, map[string]any{"self": cyclic}
	for name, value := range map[string]any{
		"cycle": cyclic, "unexported pointer": document{internal: new(1)}, "unexported slice": big.NewInt(1),
		"channel": make(chan int), "unmarshaler": indexedList{Items: []int{1}}, "unexported embedded pointer": struct{ *embedded }{&embedded{}},
	} {
		_, isCopied := deepcopy.Copy(value)
		testutil.AssertEqual(t, isCopied, false, name)
	}
}

func TestIsFlat_DetectsReferences(t *testing.T) {
	testutil.AssertEqual(t, deepcopy.IsFlat[struct {
		Name string
		At   [2]time.Time
	}](), true)
	testutil.AssertEqual(t, deepcopy.IsFlat[struct{ embedded }]() || deepcopy.IsFlat[any]() || deepcopy.IsFlat[[]byte](), false)
}
