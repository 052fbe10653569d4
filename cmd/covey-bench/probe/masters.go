package main

import (
	"context"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/node/client/master"
)

func register(ctx context.Context) *master.Master {
	return must(master.Register(ctx, must(client.FromEnvironment()), api.Submission{Workdir: "/"}))
}

// timeContainer returns the time from an ask to its grant or, given a command, to the news of its end. It leaves the cluster empty.
func timeContainer(ctx context.Context, m *master.Master, command []string) time.Duration {
	began := time.Now()
	m.Add(api.Ask{Key: "sample"})
	granted := must(m.Poll(ctx)).Granted
	took := time.Since(began)
	switch {
	case len(granted) != 1:
		log.Fatalf("probe: the call that asked was granted %v", granted)
	case len(command) == 0:
		m.Release(granted[0].ID)
	default:
		check(m.Launch(ctx, granted[0], api.Launch{Command: command}))
	}
	ends := must(m.Next(ctx)).Completed
	if len(ends) != 1 || ends[0].ID != granted[0].ID || len(command) > 0 && ends[0].ExitCode != 0 {
		log.Fatalf("probe: %s did not end as it should: %v", granted[0].ID, ends)
	}
	if len(command) > 0 {
		return time.Since(began)
	}
	return took
}

// grantRate has masters ask for a batch of containers in each call, and give back the last. It counts those whose end is reported.
func grantRate(ctx context.Context, masters int) float64 {
	const batch, warmUp, length = 100, 2 * time.Second, 20 * time.Second
	var ended atomic.Int64
	var over atomic.Bool
	var running sync.WaitGroup
	for range masters {
		running.Go(func() {
			m := register(ctx)
			for m.Add(api.Ask{Key: "batch", Count: new(int64(batch))}); !over.Load(); {
				news := must(m.Next(ctx))
				for _, grant := range news.Granted {
					m.Release(grant.ID)
				}
				m.Add(api.Ask{Key: "batch", Count: new(int64(len(news.Granted)))})
				ended.Add(int64(len(news.Completed)))
			}
			check(m.Finish(ctx, nil))
		})
	}
	time.Sleep(warmUp)
	before, began := ended.Load(), time.Now()
	time.Sleep(length)
	rate := float64(ended.Load()-before) / time.Since(began).Seconds()
	over.Store(true)
	running.Wait()
	return rate
}
