// Package dropin stands in for the commands of other schedulers. It chooses the dialect; the packages below it translate.
package dropin

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/gridengine"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/dropin/torque"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

var commands = []string{"qsub", "qstat", "qdel", "qhold", "qrls", "qalter", "qacct", "qrsh", "qhost", "qconf", "qselect", "pbsnodes", "pbsdsh"}

// IsCalled reports whether this program was started by the name of one of those commands.
func IsCalled() bool { return slices.Contains(commands, filepath.Base(os.Args[0])) }

// Main runs that command and returns the exit code.
func Main() int {
	debug.SetGCPercent(400) // collecting took a quarter of a long qstat
	c, err := client.FromEnvironment()
	call := kit.NewCall(c, filepath.Base(os.Args[0]), os.Args[1:])
	var dialect kit.Dialect
	if err == nil {
		c.Notify = func(err error) { call.Sayf("%v; still waiting", err) }
		dialect, err = choose(call, []kit.Dialect{gridengine.Dialect(), torque.Dialect()})
	}
	if err == nil {
		err = dialect.Commands[call.Command](call)
	}
	if err == nil {
		sayUnread(call, dialect)
	}
	if failure, own := errors.AsType[kit.Failure](err); own {
		for line := range strings.Lines(withoutHints(failure.Text)) {
			fmt.Fprintln(os.Stderr, cli.Printable(strings.TrimSuffix(line, "\n")))
		}
		return failure.Code
	} else if err != nil {
		call.Sayf("%s", withoutHints(err.Error()))
		return 1
	}
	return 0
}

var flagHint = model.Pattern(` \(--wait-for-nodes[^)]*\)|; put -- before [\w ]+|(, or|;) choose variables with --export`)

// withoutHints drops advice about covey's own flags, which these commands do not have.
func withoutHints(message string) string { return flagHint().ReplaceAllString(message, "") }
