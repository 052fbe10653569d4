package cli

import (
	"github.com/covey-sched/covey/node/api"
)

// Translation is what a script's lines for another scheduler ask of `covey submit` and `covey run`.
type Translation struct {
	// Job has only what the lines set. #COVEY lines and flags override it, and covey's defaults hold for the rest: the script runs
	// by its #! line, in the current folder, with the user's variables, into the job's log.
	Job api.Submission
	// Finish gives the job the variables that the script expects, once all else about it is settled.
	Finish func(*api.Submission) error
}
