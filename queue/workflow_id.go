package queue

import (
	"crypto/rand"
	"strconv"
	"strings"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// A workflow's ID is random, in lower-case base32. A step's job ID is stepIDPrefix, the workflow's
// ID, a hyphen and the step's index.
const (
	stepIDPrefix     = "wf-"
	workflowIDLength = 26
)

func newWorkflowID() string { return strings.ToLower(rand.Text()[:workflowIDLength]) }

func formatStepID(workflowID string, index int) string {
	return stepIDPrefix + workflowID + "-" + strconv.Itoa(index)
}

// parseStepID is the inverse of formatStepID. For any other job ID, workflowID is empty.
func parseStepID(jobID string) (workflowID string, index int) {
	remaining, ok := strings.CutPrefix(jobID, stepIDPrefix)
	if !ok {
		return "", 0
	}
	workflowID, digits, _ := strings.Cut(remaining, "-")
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || len(workflowID) != workflowIDLength || strings.Trim(workflowID, "abcdefghijklmnopqrstuvwxyz234567") != "" {
		return "", 0
	}
	return workflowID, int(number)
}

// getWorkflowID returns the ID of a job's workflow, or "" if the job is not a step.
func getWorkflowID(jobID string) string {
	workflowID, _ := parseStepID(jobID)
	return workflowID
}

// validateCustomID validates the argument of ID. Reusing a step's ID would replace a job that its workflow needs.
func validateCustomID(id string) error {
	if getWorkflowID(id) != "" {
		return errs.Invalidf("id has the form that is reserved for a workflow step")
	}
	return validateID(id)
}

func newWorkflowKey(id string) bollard.Key { return bollard.Key{Kind: bollard.KindWorkflow, ID: id} }

func newQueueKey(name string) bollard.Key { return bollard.Key{Kind: bollard.KindQueue, Name: name} }
