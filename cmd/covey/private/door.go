package private

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"time"
)

const (
	doorPatience = 20 * time.Second
	// contactForm is the line in the job's log, which is private to its owner, that says that the cluster is ready.
	contactForm = "ready for clients at %s with the key %x"
)

// contact is how a client reaches a coordinator.
type contact struct {
	address string
	key     []byte
}

func (c contact) String() string { return fmt.Sprintf(contactForm, c.address, c.key) }

func parseContact(line string) (c contact, ok bool) {
	_, err := fmt.Sscanf(line, contactForm, &c.address, &c.key)
	return c, err == nil
}

// knock is all that a client says. One that stays gets the kit, and counts as using the cluster until it hangs up.
type knock struct{ Stay bool }

// status is the answer to a client that does not stay.
type status struct {
	Clients int `json:"clients"`
	// Idle and IdleLimit are in seconds.
	Idle      float64 `json:"idle"`
	IdleLimit float64 `json:"idle_limit"`
}

// door is the coordinator's side of its clients' connections.
type door struct {
	contact contact
	// arrivals has 1 for a client that comes to stay, and -1 when it leaves.
	arrivals chan int
	// questions has where to send a status.
	questions chan chan status
}

// openDoor listens on any free port of host until ctx ends.
func openDoor(ctx context.Context, host string, k *kit) (*door, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	config, err := mutualTLS(key)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	d := &door{contact: contact{listener.Addr().String(), key}, arrivals: make(chan int), questions: make(chan chan status)}
	go func() {
		for ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				go d.answer(tls.Server(conn, config), k)
			} else {
				pause(ctx, longestPause) // out of files, perhaps
			}
		}
	}()
	return d, nil
}

// answer may be left waiting by a coordinator that has stopped serving, whose process is about to end.
func (d *door) answer(conn net.Conn, k *kit) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(doorPatience))
	var wish knock
	if json.NewDecoder(conn).Decode(&wish) != nil {
		return
	}
	if !wish.Stay {
		answer := make(chan status, 1)
		d.questions <- answer
		_ = json.NewEncoder(conn).Encode(<-answer)
		return
	}
	d.arrivals <- 1
	_ = json.NewEncoder(conn).Encode(k)
	_ = conn.SetDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, conn) // keep-alives end this if the client's machine is gone
	d.arrivals <- -1
}

// visit knocks, and reads the answer: a kit if it stays, and otherwise a status.
func (c contact) visit(ctx context.Context, wish knock, answer any) (net.Conn, error) {
	config, err := mutualTLS(c.key)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, doorPatience)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = json.NewEncoder(conn).Encode(wish); err == nil {
		err = json.NewDecoder(conn).Decode(answer)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}
