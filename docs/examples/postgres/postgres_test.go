//go:build linux && outside

package postgres_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

var (
	rows = flag.Int("rows", 10_000, "how many tasks the table has")
	cpus = flag.String("cpus", "64", "what each node offers, which bounds the rows of one fetch")
)

// user runs the server, which refuses to run as root, and the tasks.
const user = "nobody"

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m)) }

// site is a cluster with a database that has the example's schema.
type site struct {
	*testcluster.Cluster
	config string
}

func newSite(t *testing.T) *site {
	testcluster.NeedRoot(t)
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(programs) == 0 {
		testcluster.Need(t, os.ErrNotExist, "Debian's postgresql")
	}
	// This also passes over Debian's wrapper for psql, which takes longer than the query.
	t.Setenv("PATH", programs[len(programs)-1]+":"+os.Getenv("PATH"))
	s := &site{Cluster: testcluster.New(t)}
	s.startServer()
	schema, err := os.ReadFile("schema.sql")
	testcluster.Check(t, err)
	s.query(string(schema))

	installed := filepath.Join(s.Dir, "postgres")
	testcluster.Check(t, os.CopyFS(installed, os.DirFS(".")))
	services := s.Write("services", fmt.Sprintf("[tasks]\nhost=%s\ndbname=postgres\n", s.Dir))
	config, err := os.ReadFile("node.yaml")
	testcluster.Check(t, err)
	s.config = s.Write("node.yaml", strings.NewReplacer(
		"/etc/covey/postgres", installed, "user: batch", "user: "+user, "poll: 10s", "poll: 1s", "PGSERVICE=", "CLAIM=5s PGSERVICEFILE="+services+" PGSERVICE=",
	).Replace(string(config)))
	return s
}

// startServer starts one that has no network, and a socket in Dir.
func (s *site) startServer() {
	found, err := account.ByName(user)
	testcluster.Need(s.T, err, "the account "+user)
	data := filepath.Join(s.Dir, "database")
	command := func(words ...string) *exec.Cmd {
		command := exec.Command(words[0], words[1:]...)
		command.Dir = "/"
		command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Credential: &syscall.Credential{Uid: found.UID, Gid: found.GID}}
		return command
	}
	if said, err := command("initdb", "--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C", data).CombinedOutput(); err != nil {
		s.T.Fatalf("initdb: %v\n%s", err, said)
	}
	server := command("postgres", "-D", data, "-k", s.Dir, "-p", "5432", "-c", "listen_addresses=")
	testcluster.Check(s.T, server.Start())
	s.T.Cleanup(func() { _ = server.Process.Signal(syscall.SIGQUIT); _ = server.Wait() })
	s.Eventually("the database", func() bool { return s.psql("SELECT").Run() == nil })
}

func (s *site) psql(statement string) *exec.Cmd {
	return exec.Command("psql", "-XqAt", "-h", s.Dir, "-p", "5432", "-U", user, "-d", "postgres", "-c", statement)
}

func (s *site) query(statement string) string {
	s.T.Helper()
	said, err := s.psql(statement).CombinedOutput()
	if err != nil {
		s.T.Fatalf("%s: %v\n%s", statement, err, said)
	}
	return strings.TrimSpace(string(said))
}

func (s *site) count(condition string) int {
	count, _ := strconv.Atoi(s.query("SELECT count(*) FROM tasks WHERE " + condition))
	return count
}

func (s *site) awaitTheLast() {
	s.Eventually("the last row", func() bool { return s.count("state IN ('waiting', 'claimed', 'accepted')") == 0 })
}

func TestEveryRowIsDoneThoughANodeDies(t *testing.T) {
	s := newSite(t)
	for range 3 {
		s.Add("--cpus", *cpus, "--config", s.config)
	}
	s.Settle(3)
	victim, survivor := s.Leader()
	survivor.Apply("lease: 5s")

	began := time.Now()
	s.query(fmt.Sprintf(`INSERT INTO tasks (command) SELECT ARRAY['sh', '-c', 'echo $COVEY_SOURCE_ID $COVEY_JOB $COVEY_NODE >>%s/ran']
		FROM generate_series(1, %d)`, s.Dir, *rows))
	for part := 1; part <= 20; part++ { // each with its own patience
		if s.AwaitLines("ran", *rows*part/20); part == 10 {
			victim.PowerOff()
			t.Logf("the leader, %s, was powered off after %.1fs", victim.Name, time.Since(began).Seconds())
		}
	}
	s.awaitTheLast()
	elapsed := time.Since(began)

	if done := s.count("state = 'done' AND exit_code = 0"); done != *rows {
		t.Errorf("%d of %d rows are done", done, *rows)
	}
	type run struct{ job, node string }
	last, byNode, repeated := map[string]run{}, map[string]int{}, 0
	for _, line := range s.Lines("ran") {
		fields := strings.Fields(line)
		if before, again := last[fields[0]]; again {
			if repeated++; before != (run{fields[1], victim.Name}) {
				t.Errorf("row %s ran as %v and %v, which is no requeue from the dead node", fields[0], before, fields[1:])
			}
		}
		last[fields[0]] = run{fields[1], fields[2]}
		byNode[fields[2]]++
	}
	for line := range strings.Lines(s.query("SELECT id || ' ' || job FROM tasks")) {
		if fields := strings.Fields(line); last[fields[0]].job != fields[1] {
			t.Fatalf("row %s names job %s, and ran as %q", fields[0], fields[1], last[fields[0]].job)
		}
	}
	if len(byNode) != 3 {
		t.Errorf("the runs by node are %v", byNode)
	}
	t.Logf("%d rows in %.1fs, by node %v; %d were claimed twice, and %d ran twice since their node died before it reported their end",
		*rows, elapsed.Seconds(), byNode, s.count("claims > 1"), repeated)
}

func TestRowsOfEveryKind(t *testing.T) {
	s := newSite(t)
	const text = `Zoë's "a\b" :'node'); DROP TABLE tasks; -- $(id)` + "\n\\.\n\x01\x02"
	s.query(fmt.Sprintf(`INSERT INTO tasks (command, cpus, memory_mb, priority, state, claimed_at) VALUES
		(ARRAY['sh', '-c', 'printf %%s "$0" >%[1]s/text', $text$%[2]s$text$], 2, 64, 0, 'waiting', NULL),
		(ARRAY['sh', '-c', 'exit 3'], 2, NULL, 0, 'waiting', NULL),
		(ARRAY['true'], 99, NULL, 0, 'waiting', NULL),
		(ARRAY['true'], 2, NULL, 9, 'waiting', NULL),
		(ARRAY['true'], 2, NULL, 0, 'claimed', now() - interval '1 hour')`, s.Dir, text))
	s.Add("--config", s.config)
	s.awaitTheLast()
	expect := func(want string) {
		t.Helper()
		if got := s.query("SELECT concat_ws(' ', id, state, job, exit_code, nullif(left(reason, 23), '')) FROM tasks ORDER BY id"); got != want {
			t.Errorf("the table has\n%s\nwant\n%s", got, want)
		}
	}
	expect("1 done 2 0\n2 failed 3 3 exit code 3\n3 rejected the job can never start\n4 done 1 0\n5 done 4 0")
	if got, _ := os.ReadFile(filepath.Join(s.Dir, "text")); string(got) != text {
		t.Errorf("the task got %q", got)
	}
	s.query("UPDATE tasks SET state = 'waiting', command = '{true}' WHERE id = 2")
	s.awaitTheLast()
	expect("1 done 2 0\n2 done 5 0\n3 rejected the job can never start\n4 done 1 0\n5 done 4 0")
}
