package codec

import (
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
)

func assertRoundTrip[T any](t *testing.T, expected T) {
	t.Helper()
	actual, err := Decode[T](nil, testutil.Must(Encode(nil, expected)))
	if err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("actual %+v, %v; expected %+v", actual, err, expected)
	}
}

func TestCodec_RoundTripsFloats(t *testing.T) {
	t.Parallel()
	type tree struct {
		Next   *tree
		Leaves map[string][][1]float32
	}
	assertRoundTrip(t, []float64{-math.MaxFloat64, math.SmallestNonzeroFloat64, math.MaxFloat64, 7.038531e-26})
	for _, f := range []float32{-math.MaxFloat32, math.SmallestNonzeroFloat32, math.MaxFloat32, 7.038531e-26} {
		assertRoundTrip(t, f)
		assertRoundTrip(t, tree{Next: &tree{Leaves: map[string][][1]float32{"": {{f}}}}})
	}
}

func TestCodec_RoundTripsEmbedAndNonASCIITags(t *testing.T) {
	t.Parallel()
	type address struct{ City string }
	type order struct {
		Address address `json:",embed"`
		Price   int     `json:"price€"`
	}
	assertRoundTrip(t, order{address{"Oslo"}, 5})
}

func TestEncode_RejectsInvalidUTF8InJSON(t *testing.T) {
	t.Parallel()
	type visit struct{ UserAgent string }
	_, err := Encode(nil, visit{"caf\xe9"})
	if !errors.Is(err, bollard.ErrInvalid) || !strings.Contains(err.Error(), "invalid UTF-8") {
		t.Errorf("actual %v; expected ErrInvalid that names invalid UTF-8", err)
	}
	assertRoundTrip(t, "caf\xe9")
	assertRoundTrip(t, struct{ UserAgent []byte }{[]byte("caf\xe9")})
}

type identity struct {
	ID   int64
	Name string `json:"name,omitzero"`
}

type document struct {
	identity
	At       time.Time
	Timeout  time.Duration
	Quoted   uint16 `json:",string"`
	Bytes    []byte
	Pair     [2]float64
	Number   json.Number
	Raw      json.RawMessage
	Level    slog.Level
	Extra    map[string]any
	Children map[int]*identity
	Lines    []string
}

// storedDocument is a document as the default codec stores it in format 1.
const storedDocument = `{"ID":-9223372036854775808,"name":"a\n\u003cé\u003e","At":"2030-01-02T03:04:05.000000006Z",` +
	`"Timeout":1000000000,"Quoted":"7","Bytes":"Ynl0ZXM=","Pair":[1e-7,1.7976931348623157e+308],"Number":1e400,` +
	`"Raw":[{}],"Level":"WARN","Extra":{"k":[1,null]},"Children":{"-1":{"ID":0}},"Lines":null}`

func TestCodec_KeepsStoredFormat(t *testing.T) {
	t.Parallel()
	expected := document{
		ID: math.MinInt64, Name: "a\n<é>", At: time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC), Timeout: time.Second, Quoted: 7,
		Bytes: []byte("bytes"), Pair: [2]float64{1e-7, math.MaxFloat64}, Number: "1e400", Raw: json.RawMessage(`[{}]`),
		Level: slog.LevelWarn, Extra: map[string]any{"k": []any{1.0, nil}}, Children: map[int]*identity{-1: {}},
	}
	testutil.AssertEqual(t, testutil.Must(Encode(nil, expected)), storedDocument)
	assertRoundTrip(t, expected)
}

func FuzzDecode(f *testing.F) {
	f.Add(storedDocument)
	f.Add(`{"Raw":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + "}")
	f.Fuzz(func(t *testing.T, text string) {
		actual, err := Decode[document](nil, text)
		if err == nil && !json.Valid([]byte(text)) ||
			err != nil && (!errors.Is(err, bollard.ErrCorrupt) || !reflect.DeepEqual(actual, document{})) {
			t.Fatalf("actual %+v, %v; expected valid JSON, or ErrCorrupt and a zero value", actual, err)
		}
	})
}

// retainingBytes keeps the slice that it is given, which encoding/json forbids but tolerates.
type retainingBytes []byte

func (r *retainingBytes) UnmarshalJSON(data []byte) error {
	*r = data
	return nil
}

func TestDecode_DoesNotShareMemory(t *testing.T) {
	t.Parallel()
	type value struct {
		Text     string
		Raw      json.RawMessage
		Retained retainingBytes
	}
	const text = `{"Text":"1","Raw":1,"Retained":1}`
	input := []byte(text)
	actual := testutil.Must(Decode[value](nil, unsafe.String(&input[0], len(input))))
	raw := testutil.Must(Decode[[]byte](nil, unsafe.String(&input[0], len(input))))
	testutil.AssertEqual(t, string(input), text, "input after decoding")
	clear(input)
	testutil.Must(Decode[value](nil, strings.ReplaceAll(text, "1", "2")))
	testutil.AssertEqual(t, actual.Text+string(actual.Raw)+string(actual.Retained), "111")
	testutil.AssertEqual(t, string(raw), text)
}

type unexportedFields struct{ recipient string }

type textMarshaler struct{ text string }

func (m *textMarshaler) MarshalText() ([]byte, error) { return []byte(m.text), nil }

type customCodec struct{ bollard.Codec }

type (
	firstID  struct{ ID int }
	secondID struct{ ID int }
)

func TestValidateType_RejectsStructsThatEncodeAsEmpty(t *testing.T) {
	t.Parallel()
	testutil.AssertEqual(t, testutil.Must(Encode(nil, unexportedFields{recipient: "a"})), "{}")
	testutil.RequireErrorContains(t, ValidateType[unexportedFields](nil), bollard.ErrInvalid, "codec.unexportedFields", "export its fields")
	for _, err := range []error{
		ValidateType[*unexportedFields](nil),
		ValidateType[map[string][]*unexportedFields](nil),
		ValidateType[struct{ unexportedFields }](nil),
		ValidateType[struct{ sync.Mutex }](nil),
		ValidateType[struct {
			identity `json:"-"`
		}](nil),
		ValidateType[struct { // the two fields named ID hide each other
			firstID
			secondID
		}](nil),
		ValidateType[struct {
			Ignored int `json:"-"`
		}](nil),
	} {
		testutil.AssertErrorIs(t, err, bollard.ErrInvalid)
	}
}

func TestValidateType_AcceptsOtherTypes(t *testing.T) {
	t.Parallel()
	testutil.RequireNoError(t, errors.Join(
		ValidateType[unexportedFields](customCodec{}),
		ValidateType[struct{}](nil),
		ValidateType[any](nil),
		ValidateType[map[string]struct{}](nil),
		ValidateType[[]time.Time](nil),
		ValidateType[[]byte](nil),
		ValidateType[time.Time](nil),
		ValidateType[textMarshaler](nil),
		ValidateType[struct{ *identity }](nil),
		ValidateType[struct {
			Optional int `json:",omitempty"`
		}](nil),
	))
}
