package gridengine

import (
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/node/api"
)

// Dialect returns its commands, and how to tell them from others.
func Dialect() kit.Dialect {
	return kit.Dialect{
		Name: api.GridEngine, Prefix: "#$", JobVariable: "SGE_TASK_ID",
		Evidence:      func(string, []string) (word, script string) { return "", "" },
		HasDirectives: func(*script.Script) bool { return false },
	}
}
