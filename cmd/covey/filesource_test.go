//go:build linux

package main_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/sched/model"
)

// fileSource pops files from the folder NAME, one for each fetch, and appends what it is told to NAME.free, NAME.replies and NAME.results.
type fileSource struct {
	c       *testcluster.Cluster
	name    string
	offered int
}

func newFileSource(c *testcluster.Cluster, name string) *fileSource {
	testcluster.Check(c.T, os.Mkdir(filepath.Join(c.Dir, name), 0o777))
	testcluster.Check(c.T, os.Chmod(filepath.Join(c.Dir, name), 0o777))
	return &fileSource{c: c, name: name}
}

// entry returns an item of `sources`, with the given keys and values in place of the usual ones. Its commands run in the cluster's folder.
func (s *fileSource) entry(pairs ...string) map[string]string {
	entry := map[string]string{
		"name": s.name, "user": cmp.Or(s.c.User, account.Own().Name), "poll": "100ms", "reply": "cat >>$COVEY_SOURCE.replies", "exit": "cat >>$COVEY_SOURCE.results",
		"fetch": "cat >>$COVEY_SOURCE.free; " + popFile,
	}
	for pair := range slices.Chunk(pairs, 2) {
		entry[pair[0]] = pair[1]
	}
	for _, key := range []string{"fetch", "reply", "exit"} {
		entry[key] = "cd " + s.c.Dir + "; " + entry[key]
	}
	return entry
}

const popFile = `for f in $COVEY_SOURCE/*; do if mv $f $COVEY_SOURCE/.$$; then cat $COVEY_SOURCE/.$$; break; fi; done`

func configOf(c *testcluster.Cluster, sources ...map[string]string) string {
	text, _ := json.Marshal(map[string]any{"sources": sources})
	return c.Write("node.yaml", string(text))
}

func (s *fileSource) offerText(text string) {
	s.offered++
	testcluster.Check(s.c.T, os.Rename(s.c.Write("offer", text), fmt.Sprintf("%s/%s/%03d", s.c.Dir, s.name, s.offered)))
}

func (s *fileSource) offer(id, script string) {
	text, _ := json.Marshal(map[string]any{"id": id, "command": []string{"sh", "-c", script}, "workdir": s.c.Dir})
	s.offerText(string(text))
}

type told struct {
	ID                     any
	Job                    json.Number
	Accepted, Known, Retry bool
	State                  model.State
	Reason, User, Queue    string
	ExitCode               int `json:"exit_code"`
	Nodes                  []string
}

func (s *fileSource) await(file string, count int) (lines []told) {
	s.c.T.Helper()
	for _, line := range s.c.AwaitLines(s.name+"."+file, count)[:count] {
		lines = append(lines, told{})
		testcluster.Check(s.c.T, json.Unmarshal([]byte(line), &lines[len(lines)-1]))
	}
	return lines
}
