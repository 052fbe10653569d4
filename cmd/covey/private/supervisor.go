package private

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/covey-sched/covey/cmd/covey/private/recipe"
)

// order is a line of JSON from the coordinator, on a supervisor's standard input. The end of them means stop.
type order struct {
	// Kit comes first, with the Ports to find.
	Kit   *kit            `json:",omitempty"`
	Ports []string        `json:",omitempty"`
	Start *recipe.Service `json:",omitempty"`
	// AskBusy is answered by a report with Busy.
	AskBusy bool `json:",omitempty"`
}

// report is a line of JSON on a supervisor's standard output.
type report struct {
	// Ready names a service that has become so for the first time.
	Ready string `json:",omitempty"`
	Busy  *bool  `json:",omitempty"`
	// Note is news for the user, and Failure the reason why the cluster cannot go on.
	Note    string `json:",omitempty"`
	Failure string `json:",omitempty"`
}

// supervise runs the services of one node, as the coordinator orders.
func supervise(ctx context.Context) error {
	var sending sync.Mutex
	send := func(r report) {
		sending.Lock()
		defer sending.Unlock()
		_ = json.NewEncoder(os.Stdout).Encode(r) // without a coordinator the orders end too
	}
	journal := newJournal()
	defer journal.close()
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	orders := make(chan order)
	go func() {
		defer stop()
		for decoder := json.NewDecoder(os.Stdin); ; {
			var next order
			if decoder.Decode(&next) != nil {
				return
			}
			orders <- next
		}
	}()
	var here *site
	var services []*service
	for {
		select {
		case <-ctx.Done():
			return nil
		case next := <-orders:
			switch {
			case next.Kit != nil:
				var err error
				if here, err = settle(next.Kit, next.Ports); err != nil {
					send(report{Failure: fmt.Sprintf("%s could not be set up: %v", os.Getenv("COVEY_NODE"), err)})
					return err
				}
			case next.Start != nil:
				s := &service{Service: *next.Start, site: here, journal: journal, send: send}
				services = append(services, s)
				running.Go(func() { s.keep(ctx) })
			case next.AskBusy:
				send(report{Busy: new(slices.ContainsFunc(services, func(s *service) bool { return s.isBusy(ctx) }))})
			}
		}
	}
}

// settle unpacks the kit in the job's TMPDIR, which goes when the job ends.
func settle(k *kit, ports []string) (*site, error) {
	dir, err := newFolder()
	if err != nil {
		return nil, err
	}
	if os.Getenv("COVEY_NODE") == k.Values["node"] { // the coordinator has chosen its ports, for all to know
		return k.unpack(dir, nil)
	}
	own, err := nodeValues(ports)
	if err != nil {
		return nil, err
	}
	return k.unpack(dir, own)
}
