package queue

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

func FuzzDecodeJobs(f *testing.F) {
	f.Add("\x05"+strings.Repeat("\x00", 59), strings.Repeat("\x01", 17)+"body")
	f.Add(strings.Repeat("\xff", 60), "")
	f.Add("\x05"+strings.Repeat("\x00", 59)+"01", "\x03\x00one\x03\x00two") // a bundle
	f.Fuzz(func(t *testing.T, record, body string) {
		jobs, err := decodeJobs([]transport.Reply{{Text: "id"}, {Text: record, Null: record == ""}, {Text: body}}, 0)
		if errors.Is(err, bollard.ErrCorrupt) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		// A record ends in the last error, and then, for a bundle, an ID suffix for each job.
		idSuffixes, hasError := strings.CutPrefix(record[min(len(record), 60):], jobs[0].LastError)
		isNotInBody := func(j bollard.Job) bool { return !strings.Contains(body, j.Body) }
		if !hasError || len(jobs) != max(len(idSuffixes), 1) || slices.ContainsFunc(jobs, isNotInBody) || !strings.HasSuffix(body, jobs[len(jobs)-1].Body) {
			t.Fatalf("decoded %+v, which does not match the record and body", jobs)
		}
	})
}
