package queue

import (
	"errors"
	"reflect"
	"testing"

	"github.com/bollard-go/bollard"
)

func FuzzDecodeGraph(f *testing.F) {
	f.Add((&workflowGraph{queues: []string{"a", "b"}, steps: []graphStep{
		{}, {queueIndex: 1, dependencies: []int{0}}, {ignoresFailures: true, dependencies: []int{1, 0, 1}},
	}}).encode())
	f.Add("\x01\x01a\x01\x00\x00\x01\x00")
	f.Add("\xff\xff\xff\xff\xff\xff\xff\xff\x7f")
	f.Fuzz(func(t *testing.T, stored string) {
		g, err := decodeGraph(stored)
		if errors.Is(err, bollard.ErrCorrupt) {
			return
		}
		if decoded, err := decodeGraph(g.encode()); err != nil || !reflect.DeepEqual(decoded, g) {
			t.Fatalf("actual %+v, %v, expected %+v", decoded, err, g)
		}
		for index, step := range g.steps {
			_ = g.getQueueName(index)
			for _, dependency := range step.dependencies {
				if dependency < 0 || dependency >= index {
					t.Fatalf("step %d depends on step %d", index, dependency)
				}
			}
		}
	})
}
