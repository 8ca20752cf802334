package display

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/bollard-go/bollard/queue"
)

// FormatStepState returns the name of a step's state, or "cancelled" if its job was removed.
func FormatStepState(step queue.StepStatus) string {
	if step.Canceled {
		return "cancelled"
	}
	return step.State.String()
}

// FormatDependencies lists the first step indexes, and counts the remaining ones.
func FormatDependencies(indexes []int) string {
	const maxListedCount = 10
	var numbers []string
	for _, index := range indexes[:min(len(indexes), maxListedCount)] {
		numbers = append(numbers, strconv.Itoa(index))
	}
	list := strings.Join(numbers, ", ")
	if len(indexes) > maxListedCount {
		list += fmt.Sprintf(" and %d more", len(indexes)-maxListedCount)
	}
	return list
}
