package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// workflowFlags are the job flags that name other jobs, or files that go with this one.
type workflowFlags struct {
	after    [model.Conditions][]string
	inputs   []string
	eachLine string
}

func (w *workflowFlags) addTo(set *pflag.FlagSet) {
	set.StringVar(&w.eachLine, "each-line", "", "run a task for each line of a `file`, given as COVEY_LINE and in place of {} in the arguments; - reads standard input")
	set.StringArrayVar(&w.inputs, "input", nil, "send a file or folder at this `path` along, and run in a scratch folder that holds it; may be repeated")
	for on, usage := range [...]string{
		model.AfterOK: "start once these `jobs` have succeeded", model.AfterFail: "start once these `jobs` have ended without success",
		model.AfterAny: "start once these `jobs` have ended", model.AfterEach: "start each task once the same one of these array `jobs` has succeeded",
		model.AfterEachAny: "start each task once the same one of these array `jobs` has ended", model.AfterStart: "start once these `jobs` have started",
	} {
		set.StringArrayVar(&w.after[on], model.Condition(on).String(), nil, usage)
	}
}

func (w *workflowFlags) resolve(submission *api.Submission) error {
	return cmp.Or(w.resolveOrder(&submission.Order), w.resolveInputs(submission), w.resolveLines(submission))
}

// resolveOrder takes ids with commas, colons or white space between them.
func (w *workflowFlags) resolveOrder(order *api.Order) error {
	for on, list := range order.Lists() {
		for _, given := range w.after[on] {
			words := strings.Fields(strings.NewReplacer(",", " ", ":", " ").Replace(given))
			if len(words) == 0 || strings.Contains(","+strings.Join(strings.Fields(given), "")+",", ",,") {
				return Usagef("--%s %.80q lacks an id; is a variable not set?", model.Condition(on), given)
			}
			for _, word := range words {
				id, err := strconv.ParseUint(word, 10, 63)
				if err != nil || id == 0 {
					return Usagef("--%s takes the ids of whole jobs, such as 41,42, not %.40q", model.Condition(on), word)
				}
				*list = append(*list, model.JobID(id))
			}
		}
	}
	return nil
}

// resolveInputs keeps a path below the current folder as it is, so that the command can use it. Any other gives its last name.
func (w *workflowFlags) resolveInputs(submission *api.Submission) error {
	sources := map[string]string{}
	for _, given := range w.inputs {
		path, err := filepath.Abs(given)
		if err != nil {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return Usagef("--input: %v", err)
		}
		name := filepath.Clean(given)
		if !filepath.IsLocal(name) {
			name = filepath.Base(path)
		}
		if !info.IsDir() && !info.Mode().IsRegular() || name == "/" {
			return Usagef("--input takes a file or a folder, which %s is not", given)
		}
		top, _, _ := strings.Cut(name, "/")
		source := strings.TrimSuffix(path, strings.TrimPrefix(name, top))
		if other, taken := sources[top]; taken && other != source {
			return Usagef("the inputs %s and %s would both be called %s in the task's folder", other, source, top)
		}
		sources[top], submission.Inputs = source, append(submission.Inputs, api.Input{Name: name, Path: path})
	}
	for top, source := range sources {
		if own := filepath.Join(sources["."], top); sources["."] != "" && own != source && exists(own) {
			return Usagef("the inputs %s and %s would both be called %s in the task's folder", own, source, top)
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (w *workflowFlags) resolveLines(submission *api.Submission) (err error) {
	file := os.Stdin
	switch w.eachLine {
	case "":
		return nil
	case "-":
	default:
		if file, err = os.Open(w.eachLine); err != nil {
			return Usagef("--each-line: %v", err)
		}
		defer file.Close()
	}
	submission.EachLine, err = script.Lines(file)
	return model.In("--each-line "+w.eachLine, err)
}
