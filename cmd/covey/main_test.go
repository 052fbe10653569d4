//go:build linux

package main_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for leases and elections, so more run at once than there are cores.
	_ = flag.Set("test.parallel", "6")
	os.Exit(testcluster.Main(m))
}

func expectEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectContains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want it to contain %q", got, want)
	}
}

func shell(script string) []string { return []string{"--", "sh", "-c", script} }

func args(words string, rest ...string) []string { return append(strings.Fields(words), rest...) }

// awaitFile is a shell command that returns once the test has made the file.
func awaitFile(name string) string { return "until [ -e " + name + " ]; do sleep 0.05; done" }

// TestCommands runs each file of testdata/commands against three nodes of its own, through one that does not lead.
func TestCommands(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob("../../testdata/commands/*.txtar")
	if len(files) == 0 {
		t.Fatal("no command scripts")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			t.Parallel()
			testscript.Run(t, testscript.Params{
				Files: []string{file},
				Cmds:  map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "keep": keep},
				Setup: func(env *testscript.Env) error {
					c := testcluster.New(t)
					c.Add("--rack", "r1", "--memory", "4G")
					c.Add("--rack", "r2", "--memory", "2G", "--label", "disk=ssd")
					c.Add("--rack", "r2", "--memory", "2G", "--resource", "gpu=g0,g1", "--resource", "licence=1")
					env.Setenv("PATH", filepath.Dir(testcluster.Binary)+":"+env.Getenv("PATH"))
					env.Setenv("TMPDIR", c.Dir)
					env.Setenv("COVEY_DIR", c.Nodes[1].Dir)
					env.Setenv("N3", c.Nodes[2].Dir)
					env.Setenv("ADDRESS", c.Nodes[2].Address)
					env.Setenv("FREE_ADDRESS", testcluster.NewAddress())
					return nil
				},
			})
		})
	}
}

// exits CODE COMMAND... runs a command that must end with that code.
func exits(ts *testscript.TestScript, _ bool, words []string) {
	got := "0"
	if err := ts.Exec(words[1], words[2:]...); err != nil {
		got = strings.TrimPrefix(err.Error(), "exit status ")
	}
	if got != words[0] {
		ts.Fatalf("exit code %s, want %s", got, words[0])
	}
}

// keep NAME sets a variable to the last command's output.
func keep(ts *testscript.TestScript, _ bool, words []string) {
	ts.Setenv(words[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// TestManual runs the `sh` examples of each page in one shell. Those marked `console` need more machines.
func TestManual(t *testing.T) {
	t.Parallel()
	pages, _ := filepath.Glob("../../docs/*.md")
	tried := 0
	for _, page := range pages {
		text, err := os.ReadFile(page)
		testcluster.Check(t, err)
		var examples string
		for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(text, -1) {
			examples += string(match[1])
		}
		if examples == "" {
			continue
		}
		tried++
		t.Run(filepath.Base(page), func(t *testing.T) {
			c := testcluster.Start(t, 3)
			command := exec.Command("sh", "-exc", examples)
			command.Dir = c.Dir
			command.Env = append(os.Environ(), "HOME="+c.Dir, "PATH="+filepath.Dir(testcluster.Binary)+":"+os.Getenv("PATH"), "COVEY_DIR="+c.Nodes[0].Dir)
			if output, err := command.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
	if tried == 0 {
		t.Error("the manual has no examples")
	}
}
