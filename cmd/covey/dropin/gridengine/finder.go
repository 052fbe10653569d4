package gridengine

import (
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// ownName returns the name under which the cluster knows the caller.
func ownName(call *kit.Call) (string, error) {
	if token, err := api.ParseToken(strings.TrimSpace(os.Getenv("COVEY_TOKEN"))); err == nil {
		tokens, err := call.Client.Tokens(call.Context)
		if at := slices.IndexFunc(tokens, func(t api.TokenInfo) bool { return t.ID == api.TokenID(token.Digest()) }); at >= 0 {
			return tokens[at].User, nil
		} else if call.Client.IsRemote() {
			return "", err
		}
	}
	account, err := kit.OwnAccount()
	return account.Name, err
}

// activity lists the unfinished jobs of the users that patterns name, or with none the caller's.
func activity(call *kit.Call, users []string) (jobs []api.Activity, err error) {
	var query api.ActivityQuery
	if users = slices.Clone(users); len(users) == 0 {
		users = []string{"$user"}
	}
	if at := slices.Index(users, "$user"); at >= 0 {
		if users[at], err = ownName(call); err != nil {
			return nil, err
		}
	}
	if len(users) == 1 && !isPattern(users[0]) {
		query.User = users[0]
	}
	jobs, err = call.Client.Activity(call.Context, query)
	return slices.DeleteFunc(jobs, func(job api.Activity) bool { return !isAmong(users, job.User) }), err
}

func isAmong(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return pattern == name || glob(pattern, name) })
}

// finder finds unfinished jobs by id, and those of some users by name.
type finder struct {
	call *kit.Call
	all  func() ([]api.Activity, error)
	// asked counts the ids that were looked up. Many are sooner found in the list.
	asked int
}

func newFinder(call *kit.Call, users []string) *finder {
	return &finder{call: call, all: sync.OnceValues(func() ([]api.Activity, error) { return activity(call, users) })}
}

// find takes an id, whose tasks it ignores, a name or a pattern. Another user's id is an error.
func (f *finder) find(word string) ([]api.Activity, error) {
	const few = 16
	target, isID := kit.ParseJobID(word)
	if f.asked++; !isID || f.asked > few {
		all, err := f.all()
		if !isID || err != nil {
			return slices.DeleteFunc(slices.Clone(all), func(job api.Activity) bool { return !glob(word, job.Name) }), err
		} else if at, found := slices.BinarySearchFunc(all, target.Job, func(job api.Activity, id model.JobID) int { return int(job.ID - id) }); found {
			return all[at : at+1], nil
		}
	}
	jobs, err := f.call.Client.Activity(f.call.Context, api.ActivityQuery{Job: target.Job})
	if err == nil && len(jobs) == 0 {
		if _, err := f.call.Client.Job(f.call.Context, target.Job); !kit.IsUnknownJob(err) {
			return nil, err
		}
	}
	return jobs, err
}
