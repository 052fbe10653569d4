package stream

import (
	"bytes"
	"math/rand/v2"
	"net"
	"sync"
	"testing"

	"github.com/covey-sched/covey/sched/model"
)

type testFrame struct{ Packet }

const testWindow = 4 << 10

func newEnd() *Stream[testFrame, *testFrame] { return New(testWindow, func(*testFrame) {}) }

// fragile breaks after so many bytes, which is mostly within a frame.
type fragile struct {
	net.Conn
	left int
}

func (f *fragile) Write(data []byte) (int, error) {
	size, err := f.Conn.Write(data[:min(len(data), f.left)])
	if f.left -= size; f.left == 0 {
		_, err = f.Close(), net.ErrClosed
	}
	return size, err
}

func TestNothingIsLostOrRepeatedWhenConnectionsBreak(t *testing.T) {
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	ends := []*Stream[testFrame, *testFrame]{newEnd(), newEnd()}
	var connecting, talking sync.WaitGroup
	connecting.Go(func() {
		for ends[0].IsOpen() {
			a, b := net.Pipe()
			var serving sync.WaitGroup
			for i, conn := range []net.Conn{a, b} {
				serving.Go(func() { ends[i].Serve(&fragile{conn, 1 + rand.IntN(4*testWindow)}, model.NewFrameReader(conn)) })
			}
			serving.Wait()
		}
	})
	for _, end := range ends {
		talking.Go(func() {
			for rest := data; len(rest) > 0; {
				size := min(1+rand.IntN(1000), len(rest))
				end.Send(testFrame{Data: rest[:size]})
				rest = rest[size:]
			}
		})
		talking.Go(func() {
			var got []byte
			for len(got) < len(data) {
				f, _ := end.Receive()
				got = append(got, f.Data...)
			}
			if !bytes.Equal(got, data) {
				t.Error("what was received is not what was sent")
			}
		})
	}
	talking.Wait()
	ends[0].Close()
	ends[1].Close()
	connecting.Wait()
}

func TestAnEndThatIgnoresTheWindowIsCutOff(t *testing.T) {
	end := newEnd()
	defer end.Close()
	near, far := net.Pipe()
	go end.Serve(near, model.NewFrameReader(near))
	chunk := make([]byte, 64<<10)
	for number := range uint64(2 * overdraft / len(chunk)) {
		if model.WriteFrame(far, &Packet{Number: number + 1, Data: chunk}) != nil {
			return
		}
	}
	t.Error("it took all that was sent, though none was consumed")
}
