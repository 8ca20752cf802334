package conformance_test

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/conformance"
	"github.com/bollard-go/bollard/engine/memory"
)

type takeFunc func(context.Context, bollard.LimitCheck) (bollard.LimitReply, error)

type fault func(context.Context, bollard.LimitCheck, takeFunc) (bollard.LimitReply, error)

// brokenStore has a fault in LimitTake, and a LimitTakeAll that is not atomic.
type brokenStore struct {
	bollard.Store
	fault fault
}

func (b *brokenStore) LimitTake(ctx context.Context, c bollard.LimitCheck) (bollard.LimitReply, error) {
	return b.fault(ctx, c, b.Store.LimitTake)
}

func (b *brokenStore) LimitTakeAll(ctx context.Context, r bollard.LimitListRequest) (reply bollard.LimitReply, err error) {
	for i, c := range r.Checks {
		reply, err = b.Store.LimitTake(ctx, c)
		reply.Check = uint16(i)
	}
	return reply, err
}

// modifyCheck returns a fault that changes the check.
func modifyCheck(change func(*bollard.LimitCheck)) fault {
	return func(ctx context.Context, c bollard.LimitCheck, take takeFunc) (bollard.LimitReply, error) {
		change(&c)
		return take(ctx, c)
	}
}

// faults maps the start of a requirement to a fault that violates it.
var faults = map[string]fault{
	"Peek consumes nothing": modifyCheck(func(c *bollard.LimitCheck) { c.Cost = max(c.Cost, 1) }),
	"names, scopes and keys hold any bytes": modifyCheck(func(c *bollard.LimitCheck) {
		c.ID, c.LimitSet = c.Key().String(), &bollard.LimitSet{Name: "joined", Rules: c.Rules}
	}),
	"AllowAll consumes from every limiter or from none": modifyCheck(func(*bollard.LimitCheck) {}),
	"several rules consume together or not at all": func(ctx context.Context, c bollard.LimitCheck, take takeFunc) (reply bollard.LimitReply, err error) {
		for i, rules := 0, c.Rules; i < len(rules); i++ {
			c.LimitSet = &bollard.LimitSet{Name: c.Name, Rules: rules[i : i+1]}
			if reply, err = take(ctx, c); !reply.Allowed {
				reply.Rule = uint16(i)
				break
			}
		}
		return reply, err
	},
	"waiting RetryAfter is enough": func(ctx context.Context, c bollard.LimitCheck, take takeFunc) (bollard.LimitReply, error) {
		reply, err := take(ctx, c)
		reply.RetryAfter /= 1000
		return reply, err
	},
	"a call whose context is canceled does not run": func(ctx context.Context, c bollard.LimitCheck, take takeFunc) (bollard.LimitReply, error) {
		return take(context.WithoutCancel(ctx), c)
	},
}

// The suite must fail, so it runs in a child process.
func TestRun_FailsOnBrokenStores(t *testing.T) {
	const variable = "BOLLARD_VIOLATED_REQUIREMENT"
	if fault, child := faults[os.Getenv(variable)]; child {
		conformance.Run(t, func(*testing.T) bollard.Store { return &brokenStore{memory.New(memory.Options{}), fault} })
		return
	}
	t.Parallel()
	for requirement := range faults {
		cmd := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$/./^"+regexp.QuoteMeta(requirement))
		cmd.Env = append(os.Environ(), variable+"="+requirement)
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "requirement: "+requirement) {
			t.Errorf("a store that violates %q passed the suite: %v\n%s", requirement, err, out)
		}
	}
}
