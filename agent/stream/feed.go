package stream

import "github.com/covey-sched/covey/sched/model"

// A feed is the stream between `covey run`, the feeder, and the keeper of the container whose standard input it gives.
// The feeder's node begins each connection with a Hello, and the keeper answers the feeder with a Welcome.

// FeedSocket takes the place of a gang's token in the name of the socket at which a keeper takes feeds.
const FeedSocket = "feeds"

// Hello comes from a node that has checked that the feeder owns the job.
type Hello struct {
	Container model.ContainerID
	// Feeder is the same on each of its connections, and Link is not.
	Feeder string
	Link   uint64
	// Closed has this connection say no more than that the feeder itself has closed that Link.
	Closed bool
}

// Welcome names the container, so that a feeder can tell a new attempt from one to resume.
type Welcome struct {
	Container model.ContainerID
	// Taken says that it has another feeder.
	Taken bool
}

// Size is a terminal's.
type Size struct{ Rows, Columns, Width, Height uint16 }

// FeedFrame has input from the feeder, or a terminal's output from the keeper.
type FeedFrame struct {
	Packet
	// End follows the last data.
	End bool
	// Cut says why the feeder cannot give the whole input.
	Cut string
	// Size comes before a terminal's process starts, and at each change. Started is the keeper's first frame.
	Size    *Size
	Started bool
}

// Feed is either end.
type Feed = Stream[FeedFrame, *FeedFrame]

// NewFeed makes one. A terminal's window is small, since Ctrl-C shows only after all that is in it.
func NewFeed(kind model.Stdin, onArrival func(*FeedFrame)) *Feed {
	if kind == model.StdinTerminal {
		return New(128<<10, onArrival)
	}
	return New(2<<20, onArrival)
}
