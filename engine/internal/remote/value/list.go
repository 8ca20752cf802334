package value

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
	"github.com/bollard-go/bollard/internal/errs"
)

// listRequest is the key of an index, and the score that the requested page starts after.
type listRequest struct {
	storedKey  string
	afterScore int64
}

var (
	listScript    = script.New("value/value_list", script.AllowOOM)
	listOperation = &dispatch.Operation[listRequest, bollard.Page]{Build: buildList, ReadOnly: true}
)

// ValueList implements [bollard.ValueStore].
func (s *Store) ValueList(ctx context.Context, r bollard.ValueListRequest) (bollard.Page, error) {
	afterScore, err := strconv.ParseInt(cmp.Or(r.Cursor, "0"), 10, 64)
	if err != nil {
		return bollard.Page{}, errs.Invalidf("the cursor is not from ValueList")
	}
	c := listOperation.NewCall()
	c.Request, c.Partition = listRequest{getIndexKey(&s.Keys, r.Key), afterScore}, r.Key.Partition()
	return listOperation.Do(ctx, s.Dispatcher, c)
}

// buildList builds a call of value_list.lua. The calls share maxIDsPerCommand.
func buildList(calls []*dispatch.Call[listRequest, bollard.Page]) (transport.Command, func(transport.Reply) error) {
	const maxIDsPerCommand = 1000
	keys, args := make([]string, len(calls)), make([]string, 1+len(calls))
	args[0] = strconv.Itoa(1 + maxIDsPerCommand/len(calls))
	for i, c := range calls {
		keys[i], args[1+i] = c.Request.storedKey, strconv.FormatInt(c.Request.afterScore, 10)
	}
	return listScript.NewCommand(keys, args...), func(reply transport.Reply) error {
		if len(reply.Items) != len(calls) {
			return wire.ErrBadReply
		}
		for i, c := range calls {
			c.Reply, c.Err = decodeIndexPage(reply.Items[i].Items, c.Request.afterScore)
		}
		return nil
	}
}

func decodeIndexPage(parts []transport.Reply, afterScore int64) (page bollard.Page, _ error) {
	if len(parts) == 3 && parts[2].Int > afterScore {
		page.Cursor, parts = strconv.FormatInt(parts[2].Int, 10), parts[:2]
	} else if len(parts) != 1 {
		return page, fmt.Errorf("%w: the session index has an unexpected type or score", bollard.ErrCorrupt)
	}
	for _, ids := range parts {
		for _, id := range ids.Items {
			page.IDs = append(page.IDs, id.Text)
		}
	}
	return page, nil
}
