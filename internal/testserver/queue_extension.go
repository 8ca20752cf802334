package testserver

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The first bytes of the index members that format 2 adds.
const (
	blockedState, retainedCompletedState, retainedDeadState = 10, 15, 16
	groupedOffset, turnOffset                               = 10, 24 // added to a priority

	retentionExpiryCode, keyListCode, groupStartCode  byte = 17, 18, 19
	firstWorkflowCode, lastWorkflowCode               byte = 20, 21
	groupStartExpiryCode, groupJobsCode, subqueueCode byte = 22, 23, 24
)

// The indexes for readSummaryField of the counters that format 2 adds.
const groupCountField, groupedRunningField, bundleWatchField, retainedCompletedField = 13, 14, 15, 16

// fieldReader reads the consecutive fields of a stored value.
type fieldReader string

func (r *fieldReader) readBytes(size int) string {
	field := (*r)[:min(size, len(*r))]
	*r = (*r)[len(field):]
	return string(field)
}

func (r *fieldReader) readInt(size int) int { return decodeBigEndian(r.readBytes(size)) }

// readString reads a length of lengthSize bytes, and that many bytes.
func (r *fieldReader) readString(lengthSize int) string { return r.readBytes(r.readInt(lengthSize)) }

// extendedJob has the fields of a record with an extension. Numbers that are strings are in their stored form.
type extendedJob struct {
	id, sortKey, enqueuedAt, keySequence string
	group, key                           string
	retain                               int
	hasResult, isStep                    bool
}

// decodeExtendedJob returns false if the record has no extension.
func decodeExtendedJob(id, record string) (j extendedJob, ok bool) {
	const attemptsSize, timesAndTokenSize, progressSize, hasResultFlag = 7, 30, 14, 2
	r := fieldReader(record)
	j.id, j.sortKey = id, r.readBytes(14)
	r.readBytes(attemptsSize)
	j.enqueuedAt = r.readBytes(7)
	r.readBytes(timesAndTokenSize)
	r.readString(2)
	if r.readBytes(1) != "\x00" {
		return j, false
	}
	j.hasResult, j.retain = r.readInt(1)&hasResultFlag != 0, r.readInt(7)
	r.readBytes(progressSize)
	j.keySequence, j.group, j.key, j.isStep = r.readBytes(6), r.readString(2), r.readString(2), r.readString(1) != ""
	return j, true
}

// groupUsage is what the records say about a group. subqueues has its jobs' sort keys, by priority.
type groupUsage struct {
	runningCount int
	subqueues    [4][]string
}

// derivedState is the state of format 2 that follows from the records.
type derivedState struct {
	members, fields []string
	groups          map[string]*groupUsage
	keys            map[string][]extendedJob
}

func (d *derivedState) addJob(j extendedJob) error {
	state := j.sortKey[0]
	if j.hasResult {
		d.fields = append(d.fields, "r"+j.id)
	}
	switch state {
	case retainedCompletedState, retainedDeadState:
		expiry := make([]byte, 7)
		for i, n := 6, decodeBigEndian(j.sortKey[1:8])+j.retain; i >= 0; i, n = i-1, n>>8 {
			expiry[i] = byte(n)
		}
		d.members = append(d.members, string(retentionExpiryCode)+string(expiry)+strings.Repeat("\x00", 6)+j.sortKey)
		return nil
	case runningState + 1, runningState + 2:
		return nil
	}
	if state == blockedState && j.key == "" && !j.isStep {
		return fmt.Errorf("job %q is blocked, but has no key and is not a workflow step", j.id)
	}
	if j.group != "" || j.key != "" {
		d.fields = append(d.fields, "m"+j.id)
	}
	if j.key != "" {
		d.members, d.keys[j.key] = append(d.members, string(keyListCode)+j.key+j.keySequence+j.id), append(d.keys[j.key], j)
	}
	if j.group == "" {
		return nil
	}
	d.members = append(d.members, string(groupJobsCode)+j.group+j.enqueuedAt+j.id)
	if state == blockedState {
		return nil
	}
	if d.groups[j.group] == nil {
		d.groups[j.group] = &groupUsage{}
	}
	switch group := d.groups[j.group]; {
	case state == runningState:
		group.runningCount++
	case state > groupedOffset:
		d.members = append(d.members, string(subqueueCode)+j.group+j.sortKey+j.id)
		group.subqueues[state-groupedOffset-1] = append(group.subqueues[state-groupedOffset-1], j.sortKey)
	default:
		return fmt.Errorf("job %q has a group, but the state code %d", j.id, state)
	}
	return nil
}

// addGroup checks that a group has leaked no slot, and that each of its subqueues has a turn or
// is suspended until a running job stops.
func (d *derivedState) addGroup(name, stored string) error {
	r, usage := fieldReader(stored), d.groups[name]
	d.fields = append(d.fields, "g"+name)
	if count := r.readInt(6); count != usage.runningCount {
		return fmt.Errorf("group %q has %d running jobs, and its state says %d", name, usage.runningCount, count)
	}
	for i, sortKeys := range usage.subqueues {
		switch subqueue := r.readString(1); {
		case subqueue == "" && sortKeys == nil:
		case subqueue == "" || sortKeys == nil || subqueue[14:] != slices.Min(sortKeys)[1:8]:
			return fmt.Errorf("group %q has the subqueue %q for the jobs %q", name, subqueue, sortKeys)
		case int(subqueue[0]) == turnOffset+i+1:
			d.members = append(d.members, subqueue[:14]+name)
		case usage.runningCount == 0:
			return fmt.Errorf("group %q is suspended, and has no running job", name)
		}
	}
	return nil
}

// checkKeys checks that exactly the first job of each key is not blocked.
func (d *derivedState) checkKeys() error {
	for key, jobs := range d.keys {
		slices.SortFunc(jobs, func(a, b extendedJob) int { return strings.Compare(a.keySequence, b.keySequence) })
		for i, j := range jobs {
			if (j.sortKey[0] == blockedState) != (i > 0) {
				return fmt.Errorf("job %q has index %d in key %q, and the state code %d", j.id, i, key, j.sortKey[0])
			}
		}
	}
	return nil
}

// checkExtensions derives the state of format 2 from the records, and compares it with the index
// members and the fields that are stored. So an empty group or key can store nothing.
func (q *storedQueue) checkExtensions() error {
	d := derivedState{groups: map[string]*groupUsage{}, keys: map[string][]extendedJob{}}
	for id, record := range q.records {
		if j, ok := decodeExtendedJob(id, record); ok {
			if q.summary[0] != 2 {
				return fmt.Errorf("job %q has an extension in format %d", id, q.summary[0])
			}
			if err := d.addJob(j); err != nil {
				return err
			}
		}
	}
	runningCount, watchCount := 0, 0
	for name, usage := range d.groups {
		runningCount += usage.runningCount
		if err := d.addGroup(name, q.extensionFields["g"+name]); err != nil {
			return err
		}
	}
	for _, member := range q.extensionMembers {
		if member[0] == groupStartExpiryCode {
			d.members = append(d.members, member, string(groupStartCode)+member[14:]+member[1:14])
		}
	}
	for field := range q.extensionFields {
		if field[0] == 'f' {
			d.fields, watchCount = append(d.fields, field), watchCount+1
		}
	}
	expected := [...]int{len(d.groups), runningCount, watchCount}
	actual := [...]int{q.readSummaryField(groupCountField), q.readSummaryField(groupedRunningField), q.readSummaryField(bundleWatchField)}
	if actual != expected {
		return fmt.Errorf("the groups, their running jobs and the watches number %v, and the summary says %v", expected, actual)
	}
	return errors.Join(d.checkKeys(), compareSets("index member", q.extensionMembers, d.members),
		compareSets("field", slices.Collect(maps.Keys(q.extensionFields)), d.fields))
}

func compareSets(kind string, actual, expected []string) error {
	balances := map[string]int{}
	for _, item := range actual {
		balances[item]++
	}
	for _, item := range expected {
		balances[item]--
	}
	for item, balance := range balances {
		if balance > 0 {
			return fmt.Errorf("the %s %q belongs to no job", kind, item)
		} else if balance < 0 {
			return fmt.Errorf("the %s %q is missing", kind, item)
		}
	}
	return nil
}
