//go:build linux

package master_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/node/client/master"
	"github.com/covey-sched/covey/sched/model"
)

func register(t *testing.T) (context.Context, *master.Master) {
	ctx, cancel := context.WithTimeout(context.Background(), testcluster.Patience)
	m, err := master.Register(ctx, client.Local(client.FindDir(), ""), api.Submission{})
	testcluster.Check(t, err)
	t.Cleanup(func() {
		testcluster.Check(t, m.Finish(ctx, nil))
		cancel()
	})
	return ctx, m
}

// collect returns the keys of at least so many grants.
func collect(ctx context.Context, t *testing.T, m *master.Master, count int) (keys []string) {
	for len(keys) < count {
		news, err := m.Next(ctx)
		testcluster.Check(t, err)
		for _, grant := range news.Granted {
			keys = append(keys, grant.Key)
		}
	}
	return keys
}

func TestChangesFromOtherGoroutinesEndTheWaitAndCountOnce(t *testing.T) {
	ctx, m := register(t)
	const each = 50
	for range 4 {
		go func() {
			for range each {
				time.Sleep(time.Millisecond)
				m.Add(api.Ask{Key: "k", CPUs: new(0.002)})
			}
		}()
	}
	granted := len(collect(ctx, t, m, 4*each))
	if rest, err := m.Poll(ctx); err != nil || granted+len(rest.Granted) != 4*each {
		t.Errorf("%d and then %d containers were granted, of %d: %v", granted, len(rest.Granted), 4*each, err)
	}
}

func TestAWrongAskTakesNoOtherWithIt(t *testing.T) {
	ctx, m := register(t)
	m.Add(api.Ask{Key: "first", CPUs: new(0.1)})
	m.Add(api.Ask{Key: "huge", CPUs: new(99.0)})
	m.Add(api.Ask{Key: "last", CPUs: new(0.1)})
	var keys []string
	var refusals []error
	for len(keys) < 2 && ctx.Err() == nil {
		news, err := m.Next(ctx)
		for _, grant := range news.Granted {
			keys = append(keys, grant.Key)
		}
		if err != nil {
			refusals = append(refusals, err)
		}
	}
	if fmt.Sprint(keys) != "[first last]" || len(refusals) != 1 || model.CodeOf(refusals[0]) != model.Invalid {
		t.Errorf("%v were granted, and the errors were %v", keys, refusals)
	}
}

func TestACallThatIsGivenUpLosesNothing(t *testing.T) {
	ctx, m := register(t)
	granted := 0
	for i := range 100 {
		m.Add(api.Ask{Key: "k", CPUs: new(0.002)})
		brief, cancel := context.WithTimeout(ctx, time.Duration(i)*30*time.Microsecond)
		news, err := m.Next(brief)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			testcluster.Check(t, err)
		}
		granted += len(news.Granted)
	}
	if granted += len(collect(ctx, t, m, 100-granted)); granted != 100 {
		t.Errorf("%d containers were granted, of 100", granted)
	}
}
