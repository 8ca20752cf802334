package queue

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

var messageClaim = newUnmergedOperation(script.New("queue/workflow_message_claim", script.AllowOOM), readWrite,
	func(e *wire.Encoder, r *bollard.MessageClaimRequest) {
		e.PutByte(int(r.Topic))
		e.PutUint16(r.MaxCount)
		e.PutUint16(len(r.Acks))
		for i := range r.Acks {
			e.PutString(r.Acks[i].ID)
		}
		for i := range r.Acks {
			ack := &r.Acks[i]
			e.PutDouble(ack.Status.Version)
			e.PutByte(int(ack.Status.Outcome))
			e.PutDouble(int64(ack.StepCount))
			putTime(e, ack.WrittenAt)
			e.PutDouble(ack.Delay.Microseconds())
		}
	}, decodeMessages)

// MessageClaim implements [bollard.StepStore].
func (s *Store) MessageClaim(ctx context.Context, r bollard.MessageClaimRequest) (bollard.MessageClaimReply, error) {
	r.Acks = slices.Clone(r.Acks)
	return messageClaim.runCall(ctx, s, r.Queue, queueLoadCost+stepCost*(len(r.Acks)+r.MaxCount)/4, r)
}

var messageList = newUnmergedOperation(script.New("queue/workflow_message_list", script.AllowOOM), readOnly,
	func(e *wire.Encoder, r *bollard.MessageListRequest) {
		e.PutByte(int(r.Topic))
		putTime(e, r.After.DueAt)
		e.PutString(r.After.ID)
	}, decodeMessages)

// MessageList implements [bollard.StepStore].
func (s *Store) MessageList(ctx context.Context, r bollard.MessageListRequest) ([]bollard.Message, error) {
	reply, err := messageList.runCall(ctx, s, r.Queue, dispatch.MaxBatchCost, r)
	return reply.Messages, err
}

// decodeMessages decodes the time, and then an ID and a stored value for each message. See
// lua/queue/workflow_messages.lua.
func decodeMessages(reply transport.Reply) (result bollard.MessageClaimReply, _ error) {
	const timestampMask = 1<<56 - 1 // of a sort key's first 8 bytes; its last 6 are the sequence
	if len(reply.Items)%2 != 1 {
		return result, wire.ErrBadReply
	}
	result.Now = time.UnixMicro(reply.Items[0].Int)
	for pair := range slices.Chunk(reply.Items[1:], 2) {
		d := wire.Decoder{Remaining: pair[1].Text}
		result.Messages = append(result.Messages, bollard.Message{
			ID: pair[0].Text, DueAt: time.UnixMicro(int64(binary.BigEndian.Uint64([]byte(d.ReadBytes(8+6))) & timestampMask)),
			Status: readStepStatus(&d), StepCount: int(d.ReadDouble()), WrittenAt: time.UnixMicro(d.ReadDouble()),
		})
		if err := d.Finish(); err != nil {
			return bollard.MessageClaimReply{}, err
		}
	}
	return result, nil
}
