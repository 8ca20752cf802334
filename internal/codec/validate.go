package codec

import (
	"encoding"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"reflect"
	"slices"
	"strings"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

var containerKinds = []reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map}

// ValidateType returns ErrInvalid if c is nil and T is a struct that holds data but that the
// default codec would always encode as {}, or a pointer, slice, array or map of such structs. It
// does not inspect the types of a struct's named fields.
func ValidateType[T any](c bollard.Codec) error { return ValidateReflectType(c, reflect.TypeFor[T]()) }

// ValidateReflectType is ValidateType for a type that is known only at run time. t must not be nil.
func ValidateReflectType(c bollard.Codec, t reflect.Type) error {
	const maxDepth = 4 // a container type can be its own element type
	for depth := 0; depth < maxDepth && slices.Contains(containerKinds, t.Kind()) && !hasMarshaler(t); depth++ {
		t = t.Elem()
	}
	if c != nil || t.Kind() != reflect.Struct || t.Size() == 0 || hasMarshaler(t) || !isZeroEncodedAsEmpty(t) {
		return nil
	}
	// The zero value has no member, so another value has one only if a field is omitted while zero.
	if slices.ContainsFunc(reflect.VisibleFields(t), func(field reflect.StructField) bool {
		for depth := range field.Index {
			if t.FieldByIndex(field.Index[:depth+1]).Tag.Get("json") == "-" {
				return false // the field, or a struct that promotes it, is ignored
			}
		}
		_, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		_, nilEmbeddedErr := reflect.Zero(t).FieldByIndexErr(field.Index)
		return isEncodedField(field) && (options != "" || nilEmbeddedErr != nil)
	}) {
		return nil
	}
	return errs.Invalidf("type %v has no field that JSON encodes, so every value would be stored as {}; "+
		"export its fields under distinct names, implement json.Marshaler and json.Unmarshaler, or set Options.Codec", t)
}

// isZeroEncodedAsEmpty reports whether the zero value of t encodes as {}.
func isZeroEncodedAsEmpty(t reflect.Type) bool {
	defer func() { _ = recover() }() // a field's marshaler need not accept a zero value
	data, err := json.Marshal(reflect.New(t).Interface())
	return err == nil && string(data) == "{}"
}

func dereferenceType(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func hasMarshaler(t reflect.Type) bool {
	switch reflect.New(t).Interface().(type) {
	case json.Marshaler, jsonv2.MarshalerTo, encoding.TextMarshaler, encoding.TextAppender:
		return true
	}
	return false
}

// isEncodedField reports whether field can produce a JSON member. An embedded struct without a
// JSON name cannot: its promoted fields do, and [reflect.VisibleFields] lists those separately.
func isEncodedField(field reflect.StructField) bool {
	if field.Anonymous && dereferenceType(field.Type).Kind() == reflect.Struct {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		return name != ""
	}
	return field.IsExported()
}
