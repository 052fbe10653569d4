//go:build linux

// Package testcluster runs real covey processes for tests.
package testcluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// Binary is the covey that clusters run unless told otherwise. Main sets it.
var Binary string

// Main builds covey, runs the tests and reports any data race in its processes.
// COVEY_TEST_BINARY names one that is built already.
func Main(m *testing.M) int { return withBinary(m.Run) }

// MainWithNode is Main for examples, which have no cluster of their own. They find a node through COVEY_DIR.
func MainWithNode(m *testing.M) int {
	return withBinary(func() int {
		dir, err := publicTempDir()
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		_ = os.Setenv("COVEY_DIR", filepath.Join(dir, "node"))
		defer exec.Command(Binary, "down").Run() //nolint:errcheck // there is none if it did not start
		if said, err := exec.Command(Binary, "up", "--detach", "--cpus", "2", "--listen", NewAddress()).CombinedOutput(); err != nil {
			fmt.Fprintf(os.Stderr, "%v\n%s", err, said)
			return 1
		}
		return m.Run()
	})
}

func withBinary(run func() int) int {
	dir, err := publicTempDir()
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if Binary = os.Getenv("COVEY_TEST_BINARY"); Binary == "" {
		Binary = filepath.Join(dir, "covey")
		if err := Build(Binary); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	for _, name := range []string{"COVEY_DIR", "COVEY_ADDR", "COVEY_TOKEN"} {
		_ = os.Unsetenv(name) // no test may reach a real cluster
	}
	_ = os.Setenv("CUDA_VISIBLE_DEVICES", "") // nor do nodes offer this machine's GPUs
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+filepath.Join(dir, "race"))
	code := run()
	reports, _ := filepath.Glob(filepath.Join(dir, "race.*"))
	for _, report := range reports {
		text, _ := os.ReadFile(report)
		fmt.Fprintf(os.Stderr, "FAIL: a covey process had a data race:\n%s", text)
		code = 1
	}
	return code
}

// Build builds covey, with the race detector if the tests have it.
func Build(path string, flags ...string) error {
	command := exec.Command("go", slices.Concat([]string{"build", "-o", path}, flags)...)
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		command.Args = append(command.Args, "-race")
	} else {
		command.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	command.Args = append(command.Args, "github.com/covey-sched/covey/cmd/covey")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(command.Args, " "), err, output)
	}
	return nil
}

// publicTempDir makes a folder that other users can work in, with a path short enough for sockets.
func publicTempDir() (string, error) {
	dir, err := os.MkdirTemp("/tmp", "covey-test-")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o777|os.ModeSticky)
}

// Need skips a test that this machine cannot run, except in CI, which must run them all.
func Need(t testing.TB, err error, what string) {
	t.Helper()
	switch {
	case err == nil:
	case os.Getenv("CI") != "":
		t.Fatalf("CI must have %s: %v", what, err)
	default:
		t.Skipf("this test needs %s: %v", what, err)
	}
}

// NeedRoot is Need for root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Need(t, os.ErrPermission, "root")
	}
}
