//go:build linux

// Package gang is what runs inside a parallel job: the steward on each of its nodes,
// and `covey each`, `covey exec` and the remote shell of MPI, which have stewards start processes.
package gang

import (
	"syscall"

	"github.com/covey-sched/covey/agent/stream"
)

// frame is one message between a caller and a steward.
type frame struct {
	stream.Packet
	Order *order
	// Descriptor is the standard stream that the Data is of. For the input, a frame without any is its end.
	Descriptor int
	// Signal overtakes input that waits.
	Signal syscall.Signal
	// Ends is the steward's last frame.
	Ends []end
}

// line is either end of the stream between the two.
type line = stream.Stream[frame, *frame]

func newLine(onSignal func(syscall.Signal)) *line {
	return stream.New(256<<10, func(f *frame) {
		if f.Signal != 0 {
			onSignal(f.Signal)
		}
	})
}
