package agent

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/agent/confine"
	"github.com/covey-sched/covey/agent/keeper"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// KeeperCommand is the hidden command with which this binary runs as a keeper, through RunKeeper.
const KeeperCommand = "keeper"

// The main thread must never start a container: on cgroup v1 that would charge
// the keeper's memory to it. Only in init is a goroutine sure to be on that thread.
func init() {
	if len(os.Args) > 1 && os.Args[1] == KeeperCommand {
		runtime.LockOSThread()
	}
}

// RunKeeper is the keeper's process. Standard output carries why it could not start, and is closed once it has.
func RunKeeper(args []string) error {
	if len(args) != 2 {
		return errors.New("the keeper is started by `covey up`")
	}
	memory, err := model.ParseBytes(args[1])
	if err == nil {
		// Descriptor 1 stays taken, or a later file would be mistaken for standard output.
		err = keeper.Run(args[0], memory, func() { _ = syscall.Dup3(2, 1, 0) })
	}
	if err != nil {
		fmt.Print(err)
	}
	return err
}

// keeperProcess is a connection to a keeper.
type keeperProcess struct {
	*wire.Conn[wire.Report, wire.Request]
	pid int
	// root, if known, lets the containers be frozen without reading a disk that may hang.
	root confine.Root
}

func connect(dataDir string) (*keeperProcess, error) {
	conn, err := net.Dial("unix", wire.Socket(dataDir))
	if err != nil {
		return nil, err
	}
	peer, err := account.PeerOf(conn)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	process := &keeperProcess{Conn: wire.NewConn[wire.Report, wire.Request](conn), pid: int(peer.Pid)}
	process.root, _ = keeper.RootOf(dataDir)
	return process, nil
}

func connectOrStart(config Config) (*keeperProcess, error) {
	if keeper, err := connect(config.DataDir); err == nil {
		return keeper, nil
	}
	log, err := os.OpenFile(filepath.Join(config.DataDir, "keeper.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	// This very binary, even if the file has been replaced or removed.
	command := exec.Command("/proc/self/exe", KeeperCommand, config.DataDir, config.Memory.Exact())
	command.Args[0], command.Dir, command.Stderr = "covey", "/", log
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the keeper: %w", err)
	}
	complaint, _ := io.ReadAll(output)
	go command.Wait() //nolint:errcheck // its end shows on the connection
	if len(complaint) > 0 {
		return nil, fmt.Errorf("starting the keeper: %s", complaint)
	}
	return connect(config.DataDir)
}

// clearContainers ends what a dead keeper has left, and reports whether there was anything.
func clearContainers(dataDir string) (found bool, err error) {
	root, err := keeper.RootOf(dataDir)
	if err != nil {
		return false, nil //nolint:nilerr // no keeper has run here since the machine started
	}
	return len(root.Members()) > 0, confine.Clear(root, 5*time.Second)
}
