package client

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/covey-sched/covey/node/api"
)

// SystemDir is the data folder of a node that root runs.
const SystemDir = "/var/lib/covey"

// DefaultDir returns the data folder of a node that this user runs. It is per host, since homes are often shared.
func DefaultDir() string {
	home, err := os.UserHomeDir()
	if os.Geteuid() == 0 || err != nil {
		return SystemDir
	}
	host, _ := os.Hostname()
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "covey", host)
}

// FindDir returns the data folder that a local client uses: COVEY_DIR, the user's default, or else the system's.
func FindDir() string {
	if dir := os.Getenv("COVEY_DIR"); dir != "" {
		return dir
	}
	for _, dir := range []string{DefaultDir(), SystemDir} {
		if _, err := os.Stat(api.Socket(dir)); err == nil {
			return dir
		}
	}
	return DefaultDir()
}

// FromEnvironment returns a client of the node at COVEY_ADDR, or else of the one in FindDir, with COVEY_TOKEN if it is set.
func FromEnvironment() (*Client, error) {
	address, token := os.Getenv("COVEY_ADDR"), strings.TrimSpace(os.Getenv("COVEY_TOKEN"))
	switch {
	case address == "":
		return Local(FindDir(), token), nil
	case token == "":
		return nil, errors.New("COVEY_ADDR is set, so COVEY_TOKEN is needed too; `covey token create` on a node makes one")
	}
	return Remote(address, token)
}
