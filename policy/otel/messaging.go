package otel

import (
	"context"
	"errors"
	"regexp"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/policy"
)

// This file maps queues to the OpenTelemetry semantic conventions for messaging: a queue is a
// destination, and a job is a message.

// messagingOperations maps a Store method to its messaging.operation.type.
var messagingOperations = map[string]attribute.KeyValue{
	"JobAdd":      semconv.MessagingOperationTypeSend,
	"JobAddMany":  semconv.MessagingOperationTypeSend,
	"JobDebounce": semconv.MessagingOperationTypeSend,
	"StepStage":   semconv.MessagingOperationTypeSend,
	"JobClaim":    semconv.MessagingOperationTypeReceive,
	"JobSettle":   semconv.MessagingOperationTypeSettle,
}

// describeMessagingOperation returns the span name and the attributes of an operation on a queue.
// The operation's name is the same as its type.
func (t *Telemetry) describeMessagingOperation(operationType attribute.KeyValue, queueName string) (spanName string, _ []attribute.KeyValue) {
	name, destination := operationType.Value.AsString(), newUTF8Attribute(semconv.MessagingDestinationNameKey, queueName)
	return name + " " + destination.Value.AsString(), []attribute.KeyValue{
		t.store, semconv.MessagingSystemNameKey.String("bollard"), semconv.MessagingOperationName(name), operationType, destination,
	}
}

// generatedJobID matches the results of [bollard.Nonce.JobID].
var generatedJobID = regexp.MustCompile(`^[0-9a-v]{13}-[0-9a-v]{1,13}$`)

// newMessageIDAttribute hashes an ID that the user chose, which may contain personal data.
func newMessageIDAttribute(jobID string) attribute.KeyValue {
	if !generatedJobID.MatchString(jobID) {
		jobID = bollard.HashKey(jobID)
	}
	return semconv.MessagingMessageID(jobID)
}

type messagingInstruments struct {
	operationDuration messagingconv.ClientOperationDuration
	sentMessages      messagingconv.ClientSentMessages
	consumedMessages  messagingconv.ClientConsumedMessages
	processDuration   messagingconv.ProcessDuration
}

func newMessagingInstruments(meter metric.Meter) (m messagingInstruments, _ error) {
	var operationErr, sentErr, consumedErr, processErr error
	m.operationDuration, operationErr = messagingconv.NewClientOperationDuration(meter, metric.WithExplicitBucketBoundaries(operationBuckets...))
	m.sentMessages, sentErr = messagingconv.NewClientSentMessages(meter)
	m.consumedMessages, consumedErr = messagingconv.NewClientConsumedMessages(meter)
	m.processDuration, processErr = messagingconv.NewProcessDuration(meter, metric.WithExplicitBucketBoundaries(jobBuckets...))
	return m, errors.Join(operationErr, sentErr, consumedErr, processErr)
}

// recordMessagingOperation records the messaging metrics of e, whose series is s, if it has any.
func (t *Telemetry) recordMessagingOperation(ctx context.Context, e *policy.Event, s series) {
	operationType, ok := messagingOperations[e.Name]
	if !ok {
		return
	}
	attributes := t.getLabels(s).messaging
	t.messaging.operationDuration.RecordSet(ctx, e.Duration.Seconds(), attributes)
	if operationType != semconv.MessagingOperationTypeSend {
		return
	}
	// Only the failed items of a batch get the error.type attribute.
	failedCount := int64(e.Tally[policy.OutcomeError])
	if failedCount > 0 {
		t.messaging.sentMessages.AddSet(ctx, failedCount, attributes)
	}
	if otherCount := int64(e.Items) - failedCount; otherCount > 0 {
		s.errorType = ""
		t.messaging.sentMessages.AddSet(ctx, otherCount, t.getLabels(s).messaging)
	}
}
