//go:build linux

package gang

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/stdin"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

var forwarded = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2}

// call is an order on its way to a node's steward, and what comes back.
type call struct {
	node string
	order
	*line
	ends []end
	err  error
}

// newOrder has a command run as it would here.
func newOrder(command []string) (order, error) {
	if os.Getenv(hostfileVariable) == "" {
		return order{}, cli.Usagef("this works only inside a parallel job, which has --slots")
	}
	hosts, hostsErr := readHostfile()
	dir, dirErr := os.Getwd()
	machine, nameErr := os.Hostname()
	if dir == os.Getenv(folderVariable) {
		dir = ""
	}
	return order{Command: command, Environment: os.Environ(), Dir: dir, Traits: ownTraits(), Machine: machine, Hosts: hosts, Count: 1}, errors.Join(hostsErr, dirErr, nameErr)
}

func execOn(node string, command []string, withInput bool) (int, error) {
	o, err := newOrder(command)
	if err != nil {
		return 1, err
	}
	if withInput {
		o.Readers = 1
	}
	only := &call{node: node, order: o}
	if runAll([]*call{only}); only.err != nil {
		return 1, only.err
	}
	return only.ends[0].Code, model.In("on "+node, only.ends[0].err())
}

// runEach starts a copy on every slot, or every node, of which the first so many readers get the input.
func runEach(command []string, perNode bool, readers int) (int, error) {
	o, err := newOrder(command)
	if err != nil {
		return 1, err
	}
	calls, size := make([]*call, len(o.Hosts)), 0
	for i, host := range o.Hosts {
		if !perNode {
			o.Count = int(host.Slots)
		}
		o.First, o.Readers = size, readers-size
		calls[i], size = &call{node: host.Name, order: o}, size+o.Count
	}
	for _, c := range calls {
		c.Size = size
	}
	runAll(calls)
	return sumUp(calls, size)
}

// sumUp returns the exit code of the lowest rank that failed.
func sumUp(calls []*call, size int) (code int, err error) {
	failed := 0
	for _, c := range slices.Backward(calls) {
		if c.err != nil {
			failed, code, err = failed+c.Count, 1, c.err
		}
		for i, ended := range slices.Backward(c.ends) {
			if ended.Code != 0 {
				failed, code, err = failed+1, ended.Code, fmt.Errorf("rank %d on %s: %s", c.First+i, c.node, ended)
			}
		}
	}
	return code, model.In(fmt.Sprintf("%d of %d copies failed", failed, size), err)
}

// runAll passes the standard streams and signals on until each call has its ends or an error.
func runAll(calls []*call) {
	signals := make(chan os.Signal, len(forwarded))
	for _, each := range forwarded {
		if !signal.Ignored(each) { // as under nohup
			signal.Notify(signals, each)
		}
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a failed write is passed on instead
	c := client.Local(client.FindDir(), os.Getenv("COVEY_TOKEN"))
	var running sync.WaitGroup
	var writing sync.Mutex
	input, _ := os.Stdin.Stat()
	null, _ := os.Stat(os.DevNull)
	for _, each := range calls {
		if os.SameFile(input, null) { // which spares a pipe for each copy
			each.Readers = 0
		}
		each.line = newLine(func(syscall.Signal) {})
		each.Send(frame{Order: &each.order})
		running.Go(func() { each.run(c, &writing) })
	}
	go func() {
		for received := range signals {
			for _, each := range calls {
				each.Send(frame{Signal: received.(syscall.Signal)})
			}
		}
	}()
	go forwardInput(slices.DeleteFunc(slices.Clone(calls), func(each *call) bool { return each.Readers <= 0 }))
	running.Wait()
}

func forwardInput(readers []*call) {
	for size := 1; size > 0 && len(readers) > 0; {
		data := make([]byte, 32<<10)
		stdin.Await(stdin.Forever)
		size, _ = io.ReadAtLeast(os.Stdin, data, 1) // an error is its end
		readers = slices.DeleteFunc(readers, func(each *call) bool { return !each.Send(frame{Data: data[:size]}) })
	}
}

func (c *call) run(through *client.Client, writing *sync.Mutex) {
	failure := make(chan error, 1)
	go func() {
		failure <- c.stayAttached(through)
		c.Close()
	}()
	for c.ends == nil {
		f, open := c.Receive()
		if !open {
			c.err = <-failure
			return
		}
		if c.ends = f.Ends; len(f.Data) > 0 {
			writing.Lock()
			_, err := map[int]*os.File{1: os.Stdout, 2: os.Stderr}[f.Descriptor].Write(f.Data)
			if writing.Unlock(); errors.Is(err, syscall.EPIPE) {
				c.Send(frame{Signal: syscall.SIGPIPE})
			} else if err != nil && c.err == nil {
				c.err = err
				c.Send(frame{Signal: syscall.SIGTERM})
			}
		}
	}
	c.Acknowledge()
	c.Close()
}

// stayAttached returns once the stream is closed, or else with the reason why it cannot go on.
func (c *call) stayAttached(through *client.Client) error {
	const pause, longestTry = 100 * time.Millisecond, 5 * time.Second // in a longer one, this process was frozen
	lease, _ := time.ParseDuration(os.Getenv(leaseVariable))
	session := rand.Text()
	for away := time.Duration(0); c.IsOpen(); time.Sleep(pause) {
		began := time.Now()
		conn, err := through.Attach(context.Background(), c.node)
		if away += pause + min(time.Since(began), longestTry); err != nil && (!client.IsTransient(err) || away > absence(lease)) {
			return err
		}
		if err != nil {
			continue
		}
		frames, welcome := model.NewFrameReader(conn), true
		if model.WriteFrame(conn, session) == nil && frames.Read(&welcome) == nil && welcome {
			away = 0
			c.Serve(conn, frames)
		}
		if _ = conn.Close(); !welcome {
			return fmt.Errorf("the processes on %s were killed, as this one was out of touch for too long", c.node)
		}
	}
	return nil
}
