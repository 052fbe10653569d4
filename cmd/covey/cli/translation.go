package cli

import (
	"cmp"
	"maps"
	"strconv"

	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
)

// Translation is what a script's lines for another scheduler ask of `covey submit` and `covey run`.
type Translation struct {
	// Job has only what the lines set. #COVEY lines and flags override it, and covey's defaults hold for the rest: the script runs
	// by its #! line, in the current folder, with the user's variables, into the job's log.
	Job api.Submission
	// Export is the default for the flag of that name.
	Export string
	// Finish gives the job the variables that the script expects, once all else about it is settled.
	Finish func(*api.Submission) error
}

// Translator reads a script's foreign directives.
type Translator func(connect func() (*client.Client, error), path string, read *script.Script) (Translation, error)

func (f *jobFlags) translateBy(translator Translator, connect func() (*client.Client, error)) {
	f.translate = func(path string, read *script.Script) (Translation, error) { return translator(connect, path, read) }
}

// startFrom comes before any flag is set.
func (f *jobFlags) startFrom(base Translation) {
	f.base, f.Submission, f.export = base, base.Job, base.Export
	f.cpus = strconv.FormatFloat(*cmp.Or(base.Job.CPUs, new(1.0)), 'f', -1, 64)
}

// withDefaults returns own, with the entries of base that it lacks.
func withDefaults[V any](own, base map[string]V) map[string]V {
	all := map[string]V{}
	maps.Copy(all, base)
	maps.Copy(all, own)
	return all
}
