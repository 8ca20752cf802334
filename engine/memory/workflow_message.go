package memory

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unsafe"

	"github.com/tidwall/btree"

	"github.com/bollard-go/bollard"
)

// messageSize estimates the bytes of a stored message without its ID.
const messageSize = int64(unsafe.Sizeof(bollard.Message{})) + 64

// messageTopic has a queue's messages of one topic.
type messageTopic struct {
	byID    map[string]*bollard.Message
	byDueAt *btree.BTreeG[*bollard.Message]
}

func newMessageTopic() messageTopic {
	return messageTopic{map[string]*bollard.Message{}, newTree(isMessageBefore)}
}

func isMessageBefore(a, b *bollard.Message) bool {
	return cmp.Or(a.DueAt.Compare(b.DueAt), strings.Compare(a.ID, b.ID)) < 0
}

func (q *jobQueue) putMessage(topic bollard.MessageTopic, message bollard.Message) {
	q.deleteMessage(topic, message.ID)
	t := &q.steps.topics[topic]
	t.byID[message.ID] = &message
	t.byDueAt.Set(&message)
	q.addUsage(messageSize + int64(len(message.ID)))
}

func (q *jobQueue) deleteMessage(topic bollard.MessageTopic, id string) {
	if t := &q.steps.topics[topic]; t.byID[id] != nil {
		t.byDueAt.Delete(t.byID[id])
		delete(t.byID, id)
		q.addUsage(-messageSize - int64(len(id)))
	}
}

// MessageClaim implements [bollard.StepStore].
func (s *Store) MessageClaim(ctx context.Context, r bollard.MessageClaimRequest) (bollard.MessageClaimReply, error) {
	return withQueue(ctx, s, r.Queue, func(q *jobQueue) (bollard.MessageClaimReply, error) {
		reply := bollard.MessageClaimReply{Now: time.UnixMicro(s.clock.now())}
		if q == nil || q.steps == nil {
			return reply, nil
		}
		t := &q.steps.topics[r.Topic]
		for _, ack := range r.Acks {
			switch stored := t.byID[ack.ID]; {
			case stored == nil || stored.Status != ack.Status || stored.StepCount != ack.StepCount || !stored.WrittenAt.Equal(ack.WrittenAt):
			case ack.Delay > 0:
				ack.DueAt = reply.Now.Add(ack.Delay)
				q.putMessage(r.Topic, ack.Message)
			default:
				q.deleteMessage(r.Topic, ack.ID)
			}
		}
		for first, ok := t.byDueAt.Min(); ok && !first.DueAt.After(reply.Now) && len(reply.Messages) < r.MaxCount; first, ok = t.byDueAt.Min() {
			message := *first
			message.DueAt = reply.Now.Add(bollard.MessageLease)
			q.putMessage(r.Topic, message)
			reply.Messages = append(reply.Messages, message)
		}
		return reply, nil
	})
}

// MessageList implements [bollard.StepStore].
func (s *Store) MessageList(ctx context.Context, r bollard.MessageListRequest) ([]bollard.Message, error) {
	return withQueue(ctx, s, r.Queue, func(q *jobQueue) (messages []bollard.Message, _ error) {
		if q != nil && q.steps != nil {
			q.steps.topics[r.Topic].byDueAt.Ascend(&r.After, func(message *bollard.Message) bool {
				if isMessageBefore(&r.After, message) {
					messages = append(messages, *message)
				}
				return len(messages) < bollard.MaxJobBatchSize
			})
		}
		return messages, nil
	})
}
