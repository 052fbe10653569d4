//go:build linux

package gang

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/sched/model"
)

// steward is the first process of a gang's container on a node.
type steward struct {
	wire.Briefing
	briefing *os.File
	mu       sync.Mutex
	// sessions keeps a nil for each that is over, so that a late retry runs nothing again.
	sessions map[string]*session
	// local has the variables that differ from node to node. It is nil until the gang's hosts are known.
	local map[string]string
	// stopping is closed once the keeper has sent SIGTERM, which it does to every process of the container.
	stopping chan struct{}
	// starting is held while this process wears a caller's umask and limits.
	starting sync.Mutex
	// busy is read-locked by each session whose processes have not all been heard of.
	busy sync.RWMutex
}

// RunSteward returns the exit code, unless it dies as the job's command did.
func RunSteward() (int, error) {
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 4)) // its threads count against the job's limit
	s := &steward{sessions: map[string]*session{}, stopping: make(chan struct{})}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	go func() {
		<-signals
		close(s.stopping)
	}()
	socket, briefing := os.NewFile(wire.StewardListener, "socket"), os.NewFile(wire.StewardBriefing, "briefing")
	listener, listenErr := net.FileListener(socket)
	encoded, readErr := io.ReadAll(briefing)
	if err := cmp.Or(listenErr, readErr, model.Decode(encoded, &s.Briefing), socket.Close()); err != nil {
		return 1, fmt.Errorf("a steward is started by covey itself: %w", err)
	}
	syscall.CloseOnExec(wire.StewardBriefing)
	s.briefing = briefing
	go s.accept(listener)
	if s.Hosts != nil {
		return s.lead()
	}
	<-s.stopping
	s.busy.Lock()
	return 128 + int(syscall.SIGTERM), nil
}

func (s *steward) isStopping() bool {
	select {
	case <-s.stopping:
		return true
	default:
		return wire.IsStopAnnounced(s.briefing)
	}
}

// blameNode ends the container in a way that has the gang run again elsewhere. It says nothing,
// since output that a full disk cannot take would fail the job.
func (s *steward) blameNode() {
	_ = s.briefing.Truncate(0) // otherwise the job fails
	os.Exit(1)
}

// awaitGate reports whether all nodes became ready before the gang was stopped.
func (s *steward) awaitGate() bool {
	opened := make(chan bool, 1)
	go func() {
		gate := os.NewFile(wire.StewardGate, "gate")
		_, err := gate.Read(make([]byte, 1))
		opened <- errors.Join(err, gate.Close()) == nil
	}()
	select {
	case isOpen := <-opened:
		return isOpen && !s.isStopping()
	case <-s.stopping:
		return false
	}
}

// lead runs the job's command between those of its environment.
func (s *steward) lead() (int, error) {
	probe, err := net.Listen("tcp", ":0")
	if err != nil {
		return 1, err
	}
	var slots int64
	for _, host := range s.Hosts {
		slots += host.Slots
	}
	environment := s.environmentFrom(append(withMPIDefaults(os.Environ(), s.Hosts), "COVEY_SLOTS="+strconv.FormatInt(slots, 10),
		"COVEY_MASTER_ADDR="+os.Getenv("COVEY_NODE_ADDR"), "COVEY_MASTER_PORT="+strconv.Itoa(probe.Addr().(*net.TCPAddr).Port)), s.Hosts)
	if err := probe.Close(); err != nil {
		return 1, err
	}
	if s.Gated && !s.awaitGate() {
		return 128 + int(syscall.SIGTERM), nil
	}
	run := func(child *process) end {
		child.environment, child.stdout, child.stderr = environment, os.Stdout, os.Stderr
		s.starting.Lock()
		child.start()
		s.starting.Unlock()
		return child.wait()
	}
	runHook := func(name, script string) (ended end) {
		if script != "" {
			ended = run(&process{program: "/bin/sh", argv: []string{"sh", "-c", script}})
		}
		if ended.Code != 0 {
			cli.Sayf("the %s command of the parallel environment failed: %s", name, ended)
		}
		return ended
	}
	ended := runHook("start", s.Start)
	if ended.Code == 0 && s.isStopping() {
		ended = end{Code: 128 + int(syscall.SIGTERM)}
	} else if ended.Code == 0 {
		if s.Program == "" { // in an image, where the keeper cannot look
			s.Program = lookPath(s.Argv[0], "", environment)
		}
		ended = run(&process{program: s.Program, argv: s.Argv, stdin: os.Stdin, terminal: releaseTerminal()})
	}
	if stopped := runHook("stop", s.Stop); ended.Code == 0 {
		ended = stopped
	}
	if ended.Signal != 0 { // a Go program cannot die of every signal by itself
		return ended.Code, syscall.Exec("/bin/sh", []string{"sh", "-c", fmt.Sprintf("ulimit -c 0; kill -%d $$; exit %d", ended.Signal, ended.Code)}, nil)
	}
	return ended.Code, ended.err()
}

// releaseTerminal gives up that of a job with --pty, for its command to control, and reports whether there is one.
func releaseTerminal() bool {
	if !cli.IsTerminal(os.Stdin) {
		return false
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // which the kernel sends for this, and the keeper with SIGTERM
	return unix.IoctlSetInt(syscall.Stdin, unix.TIOCNOTTY, 0) == nil
}

func (s *steward) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors
			continue
		}
		go s.serve(conn)
	}
}

// serve reads the session's name, with which each connection begins.
func (s *steward) serve(conn net.Conn) {
	defer conn.Close()
	frames := model.NewFrameReader(conn)
	var name string
	if frames.Read(&name) != nil {
		return
	}
	s.mu.Lock()
	current, known := s.sessions[name]
	if !known {
		current = newSession(s)
		s.sessions[name] = current
		go func() {
			current.run()
			s.mu.Lock()
			defer s.mu.Unlock()
			s.sessions[name] = nil
		}()
	}
	s.mu.Unlock()
	if current == nil {
		_ = model.WriteFrame(conn, false)
	} else if model.WriteFrame(conn, true) == nil && current.Serve(conn, frames) {
		current.awaitCaller(s.Lease)
	}
}
