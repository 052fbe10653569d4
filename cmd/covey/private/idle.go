package private

import (
	"context"
	"fmt"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// Services are asked whether they are busy this many times in the idle limit, but not more rarely than so.
const asksPerLimit, longestAskPause = 4, 2 * time.Minute

// serve lets clients in until the cluster fails or is no longer wanted. It is released only on the word of all
// nodes, so a node whose process is down delays that.
func (c *coordinator) serve(ctx context.Context, door *door) error {
	askPause := min(c.Idle/asksPerLimit, longestAskPause)
	ask := time.NewTimer(askPause)
	lastUsed := time.Now()
	var asked time.Time
	clients, unanswered := 0, 0
	for {
		select {
		case <-ctx.Done():
			return nil
		case change := <-door.arrivals:
			if clients, lastUsed = clients+change, time.Now(); clients == 0 && c.OneShot {
				return nil
			}
		case answer := <-door.questions:
			if clients > 0 {
				lastUsed = time.Now()
			}
			answer <- status{Clients: clients, Idle: time.Since(lastUsed).Truncate(time.Millisecond).Seconds(), IdleLimit: c.Idle.Seconds()}
		case asked = <-ask.C:
			if clients > 0 {
				ask.Reset(askPause)
				continue
			}
			unanswered = len(c.nodes)
			for node := range c.nodes {
				c.order(node, order{AskBusy: true})
			}
		case r := <-c.reports:
			if err := r.hear(); err != nil {
				return err
			}
			if r.Busy == nil {
				continue
			}
			if *r.Busy {
				lastUsed = time.Now()
			}
			if unanswered--; unanswered > 0 {
				continue
			}
			if clients == 0 && asked.Sub(lastUsed) >= c.Idle {
				fmt.Println("released after being idle for", model.FormatDuration(c.Idle))
				return nil
			}
			ask.Reset(min(askPause, c.Idle-time.Since(lastUsed)))
		}
	}
}
