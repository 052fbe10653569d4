package model_test

import (
	"bytes"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/covey-sched/covey/sched/model"
)

// checkParser takes the right value for each good text, and a part of the message for each bad one.
func checkParser[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad map[string]string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range bad {
		if got, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestParseBytes(t *testing.T) {
	checkParser(t, model.ParseBytes,
		map[string]model.Bytes{"512M": 512 << 20, "4G": 4 << 30, "4GiB": 4 << 30, "4gb": 4 << 30, "1.5G": 3 << 29, "2 k": 2048, "10B": 10},
		map[string]string{"4": "ambiguous", "": "not a size", "G": "not a size", "-1G": "not a size", "1e3M": "not a size", "4X": "not a size",
			"4iB": "not a size", "4GG": "not a size", "1,5G": "not a size", "9999999P": "above the limit"})
}

func TestParseDuration(t *testing.T) {
	checkParser(t, model.ParseDuration,
		map[string]time.Duration{"90s": 90 * time.Second, "2h30m": 150 * time.Minute, "2d": 48 * time.Hour, "1D12H": 36 * time.Hour,
			"01:30:00": 90 * time.Minute, "100:00:00": 100 * time.Hour, "1.5d": 36 * time.Hour, "250ms": 250 * time.Millisecond},
		map[string]string{"30:00": "ambiguous", "90": "ambiguous", "0s": "above zero", "-5s": "above zero", "01:75:00": "not a time",
			"soon": "not a time", "": "not a time", "d": "not a time", "999999d": "at most"})
}

func TestParseMilli(t *testing.T) {
	checkParser(t, model.ParseMilli,
		map[string]model.Milli{"2": 2000, "0.5": 500, ".001": 1, "1.1": 1100},
		map[string]string{"0": "from 0.001", "0.0015": "three decimals", "-1": "positive", "NaN": "positive", "1e3": "positive", "": "positive"})
}

func TestParseArray(t *testing.T) {
	checkParser(t, func(text string) (string, error) {
		tasks, _, err := model.ParseArray(text)
		return tasks.String(), err
	},
		map[string]string{"1-1000:2%50": "1-999:2", "7": "7", "9, 0-3": "0-3,9", "1-100000000": "1-100000000"},
		map[string]string{"5-1": "ends before", "1-9:0": "step of zero", "1-5,5": "overlap", "1-5%0": "positive", "a-b": "not a task range",
			"": "not a task range", "1-": "not a task range", "0-100000000": "the limit is", "1-99999999999": "not a task range"})
}

func TestFormatsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := model.Bytes(rapid.Int64Range(1, 1<<50).Draw(t, "size"))
		if got, err := model.ParseBytes(size.Exact()); err != nil || got != size {
			t.Fatalf("%s read back as %d, %v", size.Exact(), got, err)
		}
		span := time.Duration(rapid.Int64Range(1, 1<<35).Draw(t, "span")) * time.Millisecond
		if got, err := model.ParseDuration(model.FormatDuration(span)); err != nil || got != span {
			t.Fatalf("%s read back as %s, %v", model.FormatDuration(span), got, err)
		}
	})
}

func members(set model.TaskSet) (tasks []model.Task) {
	for _, r := range set {
		for task := r.First; task <= r.Last; task += r.Step {
			tasks = append(tasks, task)
		}
	}
	return tasks
}

func TestTaskSetAgreesWithAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		set, _ := model.ParseTasks("0-20:3,25-40,50-99:7")
		list := members(set)
		var cuts []model.TaskSet
		t.Repeat(map[string]func(*rapid.T){
			"cut": func(t *rapid.T) {
				first := model.Task(rapid.IntRange(0, 100).Draw(t, "first"))
				last := first + model.Task(rapid.IntRange(0, 15).Draw(t, "length"))
				for _, task := range members(set.Cut(first, last)) {
					if task < first || task > last || !slices.Contains(list, task) {
						t.Fatalf("cutting %d-%d gave %d", first, last, task)
					}
					cuts = append(cuts, model.OneTask(task))
				}
				list = slices.DeleteFunc(list, func(task model.Task) bool { return task >= first && task <= last })
			},
			"restore": func(t *rapid.T) {
				if len(cuts) == 0 {
					t.Skip()
				}
				at := rapid.IntRange(0, len(cuts)-1).Draw(t, "which")
				set.Restore(cuts[at])
				list = append(list, cuts[at][0].First)
				slices.Sort(list)
				cuts = slices.Delete(cuts, at, at+1)
			},
			"": func(t *rapid.T) {
				probe := model.Task(rapid.IntRange(0, 100).Draw(t, "probe"))
				if !slices.Equal(members(set), list) || set.Count() != int64(len(list)) || set.Has(probe) != slices.Contains(list, probe) {
					t.Fatalf("the set is %s, and should be %v", set, list)
				}
			},
		})
	})
}

func TestCodecKeepsAJob(t *testing.T) {
	job := model.Job{
		ID: 1 << 40, Spec: model.Spec{Command: []string{"a", "", strings.Repeat("x", 70_000)}, Priority: -300},
		Asks:  []model.Ask{{Shape: model.Resources{CPU: 500, Named: map[string]model.Milli{"gpu": 250}}, Pending: model.OneTask(0)}},
		Hosts: map[model.NodeID]int64{3: 0}, Failure: &model.TaskEnding{},
	}
	var stream bytes.Buffer
	var got model.Job
	if err := model.WriteFrame(&stream, &job); err != nil {
		t.Fatal(err)
	}
	if err := model.NewFrameReader(&stream).Read(&got); err != nil || !reflect.DeepEqual(got, job) {
		t.Fatalf("got %+.100v, %v", got, err)
	}
}

func TestCodecRefusesFalseLengthsAndDeepNesting(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for name, data := range map[string][]byte{
		"array": {0xdd, 0x0f, 0xff, 0xff, 0xff}, "map": {0xdf, 0x0f, 0xff, 0xff, 0xff}, "bytes": {0xc6, 0x7f, 0xff, 0xff, 0xff},
		"nesting": append(bytes.Repeat([]byte{0x91}, 100_000), 0), "trailing": {0x90, 0},
	} {
		var jobs []model.Job
		var anything any
		if model.Decode(data, &jobs) == nil || model.Decode(data, &anything) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("refusing took %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}
