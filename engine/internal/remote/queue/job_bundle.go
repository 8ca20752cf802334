package queue

import (
	"cmp"
	"strings"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// lua/queue/bundles.lua describes bundles.

const (
	// maxBundleBytes bounds a bundle's body, which is read and rewritten in full to remove one job.
	maxBundleBytes = 4 << 10
	// idAlphabet has the digits of a generated ID. The IDs of one word of nonces differ only in the last digit.
	idAlphabet = "0123456789abcdefghijklmnopqrstuv"
)

// compareForBundling sorts jobs so that those that can share a bundle are adjacent. Jobs with
// caller-supplied IDs come first, and compare equal.
func compareForBundling(a, b *bollard.NewJob) int {
	if a.ID != "" || b.ID != "" {
		return min(len(b.ID), 1) - min(len(a.ID), 1)
	}
	return cmp.Or(cmp.Compare(a.Nonce.Source, b.Nonce.Source), b.Priority-a.Priority, cmp.Compare(a.Nonce.Serial, b.Nonce.Serial))
}

// canBundle reports whether a job has a generated ID and no extension, and is ready immediately.
func (r *jobAddRequest) canBundle() bool {
	return r.ID == "" && r.Delay == 0 && r.At.IsZero() && r.UniqueFor == 0 && r.advance == nil && !r.hasExtension()
}

func getBundledSize(body string) int { return 2 + len(body) }

func encodeBundleBody(calls []*jobAddCall) string {
	size := 0
	for _, c := range calls {
		size += getBundledSize(c.Request.parameters.Body)
	}
	var bundle strings.Builder
	bundle.Grow(size)
	for _, c := range calls {
		body := c.Request.parameters.Body
		bundle.Write([]byte{byte(len(body)), byte(len(body) >> 8)})
		bundle.WriteString(body)
	}
	return bundle.String()
}

// appendBundledJobs appends the jobs of a bundle, and reports whether its body is valid.
func appendBundledJobs(jobs []bollard.Job, bundle *bollard.Job, idSuffixes string) ([]bollard.Job, bool) {
	d, prefix := wire.Decoder{Remaining: bundle.Body}, bundle.ID[:max(len(bundle.ID)-1, 0)]
	for i := range len(idSuffixes) {
		jobs = append(jobs, *bundle)
		j := &jobs[len(jobs)-1]
		j.ID, j.Body = prefix+idSuffixes[i:i+1], d.ReadBytes(d.ReadUint16())
	}
	return jobs, d.Finish() == nil
}

// hasGeneratedForm reports whether a caller-supplied ID has the form of a generated one.
func hasGeneratedForm(id string) bool {
	const sourceLength = 13
	source, serial, _ := strings.Cut(id, "-")
	return len(source) == sourceLength && serial != "" && strings.Trim(source, idAlphabet) == "" && strings.Trim(serial, idAlphabet) == ""
}
