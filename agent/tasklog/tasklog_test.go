package tasklog_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/covey-sched/covey/agent/tasklog"
	"github.com/covey-sched/covey/sched/model"
)

func write(t *testing.T, w *tasklog.Writer, task model.Task, text string) int64 {
	t.Helper()
	end, err := w.Append(task, 1, tasklog.Stdout, append(make([]byte, tasklog.HeaderSize), text...))
	if err != nil {
		t.Fatal(err)
	}
	return end
}

var reader tasklog.Reader

func expect(t *testing.T, path string, query tasklog.Query, want string) {
	t.Helper()
	var got []string
	_, err := reader.Read(path, query, func(record tasklog.Record) error {
		got = append(got, fmt.Sprintf("%d:%.3s", record.Task, record.Data))
		return nil
	})
	if err != nil || strings.Join(got, " ") != want {
		t.Errorf("%+v: got %v, %v; want %s", query, got, err, want)
	}
}

func TestQueries(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	expect(t, path, tasklog.Query{Last: 9}, "")
	w := tasklog.NewWriter(path)
	defer w.Rest()
	write(t, w, 2, "a")
	second := write(t, w, 1, strings.Repeat("b", tasklog.MaxData))
	write(t, w, 2, "c")
	write(t, w, 3, "d")
	write(t, w, 1, "e")
	expect(t, path, tasklog.Query{Last: 9}, "2:a 1:bbb 2:c 3:d 1:e")
	expect(t, path, tasklog.Query{Last: 9, ByTask: true}, "1:bbb 1:e 2:a 2:c 3:d")
	expect(t, path, tasklog.Query{First: 2, Last: 2}, "2:a 2:c")
	expect(t, path, tasklog.Query{Offset: second, Last: 2}, "2:c 1:e")
}

func TestOneTaskOfALargeLogThatGrows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	w := tasklog.NewWriter(path)
	defer w.Rest()
	first := write(t, w, 0, "a")
	for range 2 << 20 / tasklog.MaxData {
		write(t, w, 9, strings.Repeat("-", tasklog.MaxData))
	}
	write(t, w, 0, "b")
	write(t, w, 1, "c")
	expect(t, path, tasklog.Query{}, "0:a 0:b")
	expect(t, path, tasklog.Query{First: 2, Last: 2}, "")
	write(t, w, 2, "d")
	write(t, w, 0, "e")
	end := write(t, w, 1, "f")
	expect(t, path, tasklog.Query{First: 2, Last: 2}, "2:d")
	expect(t, path, tasklog.Query{Offset: first}, "0:b 0:e")
	if reached, err := reader.Read(path, tasklog.Query{First: 5, Last: 5}, nil); reached != end || err != nil {
		t.Errorf("it reached %d of %d: %v", reached, end, err)
	}
}

func TestATornRecordHidesNothingThatFollows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	w := tasklog.NewWriter(path)
	write(t, w, 1, "one")
	end := write(t, w, 2, "torn")
	w.Rest()
	if err := os.Truncate(path, end-2); err != nil {
		t.Fatal(err)
	}
	expect(t, path, tasklog.Query{Last: 9}, "1:one")
	w = tasklog.NewWriter(path)
	defer w.Rest()
	write(t, w, 3, "new")
	expect(t, path, tasklog.Query{Last: 9}, "1:one 3:new")
}
