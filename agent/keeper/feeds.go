package keeper

import (
	"net"
	"time"

	"github.com/covey-sched/covey/agent/stream"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// listenForFeeds makes a socket that only the keeper's own user can reach, as the umask is then.
func (k *keeper) listenForFeeds() error {
	return wire.WithStewardSocket(k.dir, stream.FeedSocket, func(path string) error {
		listener, err := net.Listen("unix", path)
		if err == nil {
			go k.acceptFeeds(listener)
		}
		return err
	})
}

func (k *keeper) acceptFeeds(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors
			continue
		}
		go k.serveFeed(conn)
	}
}

func (k *keeper) serveFeed(conn net.Conn) {
	defer conn.Close()
	frames := model.NewFrameReader(conn)
	frames.Limit = model.MiB // most of them come from a user
	var hello stream.Hello
	if frames.Read(&hello) != nil {
		return
	}
	switch f := k.awaitFeed(hello.Container); {
	case f == nil:
	case hello.Closed:
		f.noteClosed(hello.Link)
	default:
		admitted := f.admit(&hello)
		if model.WriteFrame(conn, &stream.Welcome{Container: hello.Container, Taken: !admitted}) == nil && admitted {
			f.Serve(conn, frames)
		}
	}
}

// awaitFeed returns nil for a container that has ended or has no feed. A feeder may overtake the leader's order.
func (k *keeper) awaitFeed(id model.ContainerID) (f *feed) {
	for timeout := time.After(grantPatience); ; {
		var next chan struct{}
		k.locked(func() {
			if c := k.running[id]; c != nil {
				f = c.feed
			} else if id > k.newest {
				next = k.feedAdded
			}
		})
		if next == nil {
			return f
		}
		select {
		case <-next:
		case <-timeout:
			return nil
		}
	}
}

// addFeed gives a container one if it runs the job's own command, and that has standard input.
func (k *keeper) addFeed(c *container) {
	if c.job.Spec.Stdin != model.NoStdin && !c.Empty && !c.isFollower() {
		c.feed = newFeed(c, k.lease.leasedTime())
		close(k.feedAdded)
		k.feedAdded = make(chan struct{})
	}
}
