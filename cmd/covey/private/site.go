package private

import (
	"cmp"
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/covey-sched/covey/cmd/covey/private/recipe"
)

// kit is what a node or a client needs to take part in a cluster. It holds the secrets.
type kit struct {
	// Layers are written in order, so that later ones override.
	Layers           []recipe.Settings
	Values           recipe.Values
	Certificate, Key []byte
}

// site is a kit unpacked on one machine, in a folder that only its user can read.
type site struct {
	values recipe.Values
	env    []string
}

// unpack writes the kit into dir. The values in own replace the first node's.
func (k *kit) unpack(dir string, own recipe.Values) (*site, error) {
	s := &site{values: maps.Clone(k.Values)}
	maps.Copy(s.values, own)
	maps.Copy(s.values, recipe.Values{"dir": dir, "certificate": filepath.Join(dir, "covey-certificate.pem"), "key": filepath.Join(dir, "covey-key.pem")})
	if err := cmp.Or(os.WriteFile(s.values["certificate"], k.Certificate, 0o600), os.WriteFile(s.values["key"], k.Key, 0o600)); err != nil {
		return nil, err
	}
	set := map[string]string{"PATH": os.Getenv("PATH")}
	for _, layer := range k.Layers {
		if err := layer.Write(s.values, set); err != nil {
			return nil, err
		}
	}
	s.env = withVariables(os.Environ(), set)
	return s, nil
}

func withVariables(env []string, set map[string]string) []string {
	env = slices.Clone(env)
	for name, value := range set {
		env = append(env, name+"="+value)
	}
	return env
}

func newFolder() (string, error) {
	dir, err := os.MkdirTemp("", "covey-cluster-")
	if err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}

// shell prepares one of a recipe's commands, in a process group that is killed when ctx ends.
// Values reach it as variables, so they are never parsed, and show in no list of processes.
func (s *site) shell(ctx context.Context, script string) *exec.Cmd {
	command := exec.CommandContext(ctx, "/bin/sh", "-ec", script)
	command.Env = withVariables(s.env, s.values)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return signalGroup(command, syscall.SIGKILL) }
	command.WaitDelay = time.Second // for children that keep its output open
	return command
}

func signalGroup(command *exec.Cmd, signal syscall.Signal) error {
	return syscall.Kill(-command.Process.Pid, signal)
}
