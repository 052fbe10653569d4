package wire

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// On each node of a gang, the container's first process is covey's steward, which starts the others as the job's owner.
const (
	// StewardCommand is the binary's first argument for that.
	StewardCommand = "steward"
	// StewardListener is the descriptor of the socket that it inherits, and StewardBriefing that of a file with its Briefing.
	// It empties that file before it exits if the node has failed it, as with a full disk.
	StewardListener = 3
	StewardBriefing = 4
	// StewardGate is a pipe from which one that is Gated reads a byte when its command may start.
	StewardGate = 5
)

// stoppingMode is given to a briefing's file before the first SIGTERM. The steward's own signal may reach it later than one that a caller passes on.
const stoppingMode = 0o400

// AnnounceStop tells a steward that every process of its container is about to get SIGTERM.
func AnnounceStop(briefing *os.File) {
	_ = briefing.Chmod(stoppingMode) // otherwise some may get it twice
}

// IsStopAnnounced reports whether AnnounceStop has been called.
func IsStopAnnounced(briefing *os.File) bool {
	info, err := briefing.Stat()
	return err == nil && info.Mode().Perm() == stoppingMode
}

// Gang is what a container needs to know of the gang that it is part of.
type Gang struct {
	// Address is the node's own, without a port.
	Address string
	// Hosts is given only to the master's container, which runs the command. Gated has that wait for an order to Open.
	Hosts []Host
	Gated bool
}

// Host is a node of a gang.
type Host struct {
	Name  string
	Slots int64
}

// Briefing is what the keeper tells a steward.
type Briefing struct {
	Lease time.Duration
	// The rest is for the master's.
	Hosts       []Host
	Gated       bool
	Program     string
	Argv        []string
	Start, Stop string
}

// WithStewardSocket calls use with the path at which the steward of a gang listens. That is named
// after the gang's token, in a folder that users cannot list, so whoever finds one there has the right to it.
// The keeper's socket for feeds is reached in the same way, under a name that is no token.
func WithStewardSocket(dataDir, token string, use func(path string) error) error {
	dir, err := os.Open(filepath.Join(dataDir, "work"))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%x", dir.Fd(), sha256.Sum256([]byte(token)))) // the plain path may be too long for a socket
}
