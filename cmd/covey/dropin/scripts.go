package dropin

import (
	"errors"
	"os"
	"slices"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/gridengine"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/dropin/slurm"
	"github.com/covey-sched/covey/cmd/covey/dropin/torque"
	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/node/client"
)

// Translate reads a script's directives for another scheduler, for `covey submit` and `covey run`.
func Translate(connect func() (*client.Client, error), path string, read *script.Script) (cli.Translation, error) {
	dialect, err := dialectOf(read, []kit.Dialect{gridengine.Dialect(), torque.Dialect(), slurm.Dialect()})
	if err != nil {
		return cli.Translation{}, err
	}
	c, err := connect()
	if err != nil {
		return cli.Translation{}, err
	}
	call := kit.NewCall(c, "covey", []string{path})
	translation, err := dialect.Translate(call, read)
	if _, away := errors.AsType[*client.Unreachable](err); err != nil && !away && !client.IsTransient(err) {
		return translation, cli.Usagef("%v", err)
	}
	sayUnreadForeign(call, dialect, read)
	return translation, err
}

// dialectOf goes by the setting only for a script that has lines for several.
func dialectOf(read *script.Script, all []kit.Dialect) (kit.Dialect, error) {
	present := slices.DeleteFunc(all, func(d kit.Dialect) bool {
		return !slices.ContainsFunc(read.Foreign, func(f script.Foreign) bool { return f.Prefix == d.Prefix })
	})
	switch first := read.Foreign[0]; {
	case len(present) == 0:
		return kit.Dialect{}, cli.Usagef("line %d: %s is a directive for %s, which covey does not follow; write it as a #COVEY line, or remove it", first.Line, first.Prefix, first.Scheduler)
	case len(present) == 1:
		return present[0], nil
	case os.Getenv(dialectVariable) == "":
		return kit.Dialect{}, cli.Usagef("it has lines for several schedulers; set %s to %s", dialectVariable, namesOf(present))
	}
	return named(present)
}

// sayUnread tells of the directives in a submitted script that have not counted.
func sayUnread(call *kit.Call, dialect kit.Dialect) {
	for read := range call.ScriptsRead() {
		if sayUnreadForeign(call, dialect, read); len(read.Directives) > 0 {
			call.Sayf("line %d: #COVEY lines count only for `covey submit`", read.Directives[0].Line)
		}
	}
}

func sayUnreadForeign(call *kit.Call, dialect kit.Dialect, read *script.Script) {
	for _, foreign := range read.Foreign {
		if foreign.Prefix != dialect.Prefix {
			call.Sayf("line %d: %s lines do not count, as the script is read for %s", foreign.Line, foreign.Prefix, dialect.Name)
		} else if line := dialect.Unread(foreign); line > 0 {
			call.Sayf("line %d does not count, as %s would not take it for a directive where and as it is written", line, foreign.Scheduler)
		}
	}
}
