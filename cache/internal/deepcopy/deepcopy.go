// Package deepcopy copies decoded values, which is several times faster than decoding them again.
package deepcopy

import (
	"encoding"
	"encoding/json/v2"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"
)

// maxDepth bounds the recursion, so that a value with a cycle fails.
const maxDepth = 100

// IsFlat reports whether an assignment of a T shares no mutable memory.
func IsFlat[T any]() bool { return getPlan(reflect.TypeFor[T]()).isFlat }

// Copy returns a copy of v that shares no mutable memory with it. It reports false if v has a
// cycle, a channel, a function, or references that are unexported or that an unmarshaler set.
func Copy[T any](v T) (_ T, isCopied bool) {
	isCopied = detachValue(reflect.ValueOf(&v).Elem(), 0)
	return v, isCopied
}

// plan describes how to copy the values of one type.
type plan struct {
	isFlat bool
	// isOpaque is set if only the zero value can be copied.
	isOpaque bool
	// The indexes of a struct's fields that are not flat.
	exportedFields, unexportedFields []int
}

var plans sync.Map // from a reflect.Type to its *plan

func getPlan(t reflect.Type) *plan {
	cached, found := plans.Load(t)
	if !found {
		cached, _ = plans.LoadOrStore(t, newPlan(t))
	}
	return cached.(*plan)
}

func newPlan(t reflect.Type) *plan {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		return &plan{}
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return &plan{isOpaque: true}
	case reflect.Array:
		return &plan{isFlat: getPlan(t.Elem()).isFlat}
	case reflect.Struct:
		return newStructPlan(t)
	default:
		return &plan{isFlat: true}
	}
}

var unmarshalerTypes = []reflect.Type{
	reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[json.UnmarshalerFrom](),
	reflect.TypeFor[encoding.TextUnmarshaler](), reflect.TypeFor[encoding.BinaryUnmarshaler](),
}

func newStructPlan(t reflect.Type) *plan {
	if t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[netip.Addr]() { // their pointers refer to immutable data
		return &plan{isFlat: true}
	}
	p := new(plan)
	for i := range t.NumField() {
		switch field := t.Field(i); {
		case getPlan(field.Type).isFlat:
		case field.IsExported() || field.Anonymous && field.Type.Kind() == reflect.Struct:
			p.exportedFields = append(p.exportedFields, i)
		default:
			p.unexportedFields = append(p.unexportedFields, i)
		}
	}
	p.isFlat = p.exportedFields == nil && p.unexportedFields == nil
	// An unmarshaler may make one field point into another, which a copy would not preserve.
	p.isOpaque = slices.ContainsFunc(unmarshalerTypes, reflect.PointerTo(t).Implements)
	return p
}

// detachValue replaces the memory that v refers to with copies. v must be addressable.
func detachValue(v reflect.Value, depth int) bool {
	p := getPlan(v.Type())
	if p.isFlat {
		return true
	}
	if depth++; p.isOpaque || depth > maxDepth {
		return v.IsZero()
	}
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		return detachFields(v, p, depth)
	case kind == reflect.Array:
		return detachElements(v, depth)
	case v.IsNil():
		return true
	case kind == reflect.Slice:
		copied := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		reflect.Copy(copied, v)
		v.Set(copied)
		return detachElements(v, depth)
	case kind == reflect.Map:
		return detachMap(v, depth)
	default: // a pointer or an interface
		copied := reflect.New(v.Elem().Type()).Elem()
		copied.Set(v.Elem())
		isCopied := detachValue(copied, depth)
		if kind == reflect.Pointer {
			copied = copied.Addr()
		}
		v.Set(copied)
		return isCopied
	}
}

func detachFields(v reflect.Value, p *plan, depth int) bool {
	for _, i := range p.unexportedFields {
		if !v.Field(i).IsZero() {
			return false
		}
	}
	for _, i := range p.exportedFields {
		if !detachValue(v.Field(i), depth) {
			return false
		}
	}
	return true
}

func detachElements(v reflect.Value, depth int) bool {
	if getPlan(v.Type().Elem()).isFlat {
		return true
	}
	for i := range v.Len() {
		if !detachValue(v.Index(i), depth) {
			return false
		}
	}
	return true
}

func detachMap(v reflect.Value, depth int) bool {
	t := v.Type()
	copied, key, element := reflect.MakeMapWithSize(t, v.Len()), reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
	for entries := v.MapRange(); entries.Next(); {
		key.SetIterKey(entries)
		element.SetIterValue(entries)
		if !detachValue(key, depth) || !detachValue(element, depth) {
			return false
		}
		copied.SetMapIndex(key, element)
	}
	v.Set(copied)
	return true
}
