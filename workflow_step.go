package bollard

import (
	"context"
	"time"
)

// StepStore has the operations on the workflow steps and the workflow messages of one queue. All
// but StepStage work on a full store.
//
// A step is a job that is first staged, then held as [JobBlocked], and then released. Until it is
// released, [JobRetry] makes it blocked again. Whatever changes its [StepOutcome] also stores a
// message of [TopicStep], atomically. A step that is dead or has a result is exempt from retention
// until [StepDetach].
type StepStore interface {
	// StepStage stores steps that only StepControl can see, and a message of [TopicCheck]. It skips
	// a step whose ID a job or a message has.
	StepStage(ctx context.Context, r StepStageRequest) error
	// StepControl applies commands in order, and reports the resulting state of each step. To bound
	// its work it may stop early, after at least one command.
	StepControl(ctx context.Context, r StepControlRequest) ([]StepReport, error)
	// MessageClaim applies acknowledgments, and then claims the messages that are due, earliest first
	// and then by ID. Each is due again after [MessageLease].
	MessageClaim(ctx context.Context, r MessageClaimRequest) (MessageClaimReply, error)
	// MessageList returns up to [MaxJobBatchSize] messages, due or not, in the same order.
	MessageList(ctx context.Context, r MessageListRequest) ([]Message, error)
}

// MessageLease is how long a claimed message is withheld from other claims.
const MessageLease = 5 * time.Second

// MaxStepBatchBytes bounds the bodies that one request stages or makes visible, unless it is for one step.
const MaxStepBatchBytes = 512 << 10

// StepStageRequest stages up to [MaxJobBatchSize] steps of one workflow.
type StepStageRequest struct {
	Queue Key
	// Workflow is the ID of the check message, which is due after CheckDelay.
	Workflow   string
	StepCount  int // of the whole workflow
	CheckDelay time.Duration
	// Steps have distinct IDs. Their Nonce, UniqueFor, order key and debounce are ignored.
	Steps []NewJob
}

// IsIdempotent reports whether the request is safe to send twice.
func (StepStageRequest) IsIdempotent() bool { return true }

// StepAction is what a [StepCommand] does. Scripts rely on its values.
type StepAction uint8

// The actions. StepHold, StepKill and StepRelease make a staged step visible, and do nothing to a
// released one. StepHold and StepKill do nothing after a command with a higher revision.
const (
	// StepInspect changes nothing.
	StepInspect StepAction = iota
	// StepHold makes a step blocked.
	StepHold
	// StepKill makes a step dead, with the command's Error.
	StepKill
	// StepRelease makes a step ready, or delayed if it was staged with a later time.
	StepRelease
	// StepDetach ends a step's membership in its workflow. It deletes a staged step, and makes a
	// held one dead with the command's Error. A step that was exempt from retention is retained for
	// [WorkflowRetention] from now, or for its own duration if that ends later. It does nothing to
	// any other step.
	StepDetach
)

// StepCommand is an action on the step whose job has ID.
type StepCommand struct {
	ID     string
	Action StepAction
	Error  string
}

// StepControlRequest has up to [MaxJobBatchSize] commands, for distinct steps.
type StepControlRequest struct {
	Queue Key
	// Revision is that of the [Workflow] from which the commands were derived.
	Revision int64
	Commands []StepCommand
}

// IsIdempotent reports whether the request is safe to send twice.
func (StepControlRequest) IsIdempotent() bool { return true }

// StepReport describes a step. A staged one is [JobBlocked]. If the queue has no such step, State
// is zero, and the status is that of the step's message, or else [StepCanceled] with Version zero.
type StepReport struct {
	StepStatus
	State JobState
}

// MessageTopic is a kind of [Message]. Scripts rely on its values.
type MessageTopic uint8

// The topics.
const (
	// TopicStep messages have a step's job ID and its Status.
	TopicStep MessageTopic = iota
	// TopicCheck messages have a workflow's ID and its StepCount. One stays in each of the workflow's
	// queues until the workflow has finished, so that their workers poll it.
	TopicCheck
)

// Message is work that a queue's workers do at least once. It replaces any earlier message with
// its topic and ID.
type Message struct {
	ID               string
	Status           StepStatus
	StepCount        int
	WrittenAt, DueAt time.Time
}

// MessageAck deletes a claimed message, or makes it due after Delay if that is positive. It does
// nothing if the message has been replaced by a different one.
type MessageAck struct {
	Message
	Delay time.Duration
}

// MessageClaimRequest acknowledges messages with distinct IDs and claims others, up to
// [MaxJobBatchSize] of each.
type MessageClaimRequest struct {
	Queue    Key
	Topic    MessageTopic
	Acks     []MessageAck
	MaxCount int
}

// IsIdempotent reports whether the request is safe to send twice. The messages of a lost reply
// are claimed again after their lease.
func (MessageClaimRequest) IsIdempotent() bool { return true }

// MessageClaimReply is the messages that were claimed.
type MessageClaimReply struct {
	Messages []Message
	Now      time.Time
}

// MessageListRequest asks for the messages that follow After, which is zero for the first page.
type MessageListRequest struct {
	Queue Key
	Topic MessageTopic
	After Message
}

// IsIdempotent reports whether the request is safe to send twice.
func (MessageListRequest) IsIdempotent() bool { return true }
