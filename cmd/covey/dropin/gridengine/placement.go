package gridengine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// stockQueue is what the default queue is called here.
const stockQueue = "all.q"

func shownQueue(name string) string {
	if name == "" || name == model.DefaultQueue {
		return stockQueue
	}
	return name
}

// placed is what a job's wishes have come to, besides what its submission shows.
type placed struct {
	// queue and environment are by the site's names.
	queue, environment string
	ulimits            []string
}

// place gives a job, which must have a Manner, all that decides where it runs and what it may use.
func (r *request) place(call *kit.Call, job *api.Submission) (p placed, err error) {
	hard, err := readNeeds(call, r.hard)
	if err != nil {
		return p, err
	}
	fewest, most := int64(1), int64(1)
	if r.environment != "" {
		fewest, most, _ = parseSlots(r.slots) // its option has checked it
		if job.Slots = fmt.Sprint(fewest); most > fewest {
			job.Slots += fmt.Sprint("-", most)
		}
		if p.environment, err = useEnvironment(call, job, r.environment); err != nil {
			return p, err
		}
	}
	hard.limit(job, fewest, most)
	p.ulimits, job.Resources = hard.ulimits(), hard.counted
	var hosts string
	if p.queue, job.Queue, hosts, err = chooseQueue(call, hard.queues); err != nil {
		return p, err
	}
	for _, condition := range append(hard.conditions, hosts) {
		if condition != "" {
			kit.Require(job, condition)
		}
	}
	if _, _, hosts, err = chooseQueue(call, r.masterQueues); r.environment != "" {
		job.MasterRequire = hosts
	} else if hosts != "" {
		kit.Require(job, hosts)
	}
	if err := cmp.Or(err, r.useProject(call, job)); err != nil {
		return p, err
	}
	p.queue = cmp.Or(p.queue, shownQueue(job.Queue))
	return p, r.prefer(call, job)
}

func useEnvironment(call *kit.Call, job *api.Submission, pattern string) (string, error) {
	all, err := call.Environments()
	if err != nil {
		return "", err
	}
	names := slices.Sorted(maps.Keys(all))
	at := slices.IndexFunc(names, func(name string) bool { return isMatch(pattern, name) })
	if at < 0 {
		return "", fmt.Errorf("job rejected: the requested parallel environment %.80q does not exist; there are %s, and an admin can add more under `environments:` in the settings",
			pattern, strings.Join(names, ", "))
	}
	if err := call.UseEnvironment(job, names[at]); isPattern(pattern) {
		return names[at], err
	}
	return pattern, nil
}

func (r *request) useProject(call *kit.Call, job *api.Submission) error {
	if r.project == "" {
		return nil
	}
	queue, err := call.Project(r.project)
	if job.Queue = cmp.Or(job.Queue, queue); queue != "" && queue != job.Queue {
		call.NoEffect("-P", "a job is in one queue, and -q has chosen "+job.Queue)
	}
	return err
}

// prefer ranks the nodes by how many of the soft wishes they meet.
func (r *request) prefer(call *kit.Call, job *api.Submission) error {
	soft, err := readNeeds(call, r.soft)
	if err != nil {
		return err
	}
	_, queue, hosts, err := chooseQueue(call, soft.queues)
	if len(soft.amounts)+len(soft.counted) > 0 || queue != "" && queue != job.Queue {
		call.NoEffect("-soft", "it chooses among nodes by name and label, and not by queue, limit or amount")
	}
	var points []string
	for _, condition := range append(soft.conditions, hosts) {
		if condition != "" {
			points = append(points, "(("+condition+") ? 1 : 0)")
		}
	}
	job.Rank = strings.Join(points, " + ")
	return err
}

// siteQueues returns the names by which a job may ask for a queue, that of the default one first.
func siteQueues(call *kit.Call) ([]string, error) {
	settings, err := call.Settings()
	if err != nil {
		return nil, err
	}
	names := slices.Concat(leaves(*settings.Queues), slices.Collect(maps.Keys(settings.Qsub.Queues)))
	names = slices.DeleteFunc(names, func(name string) bool { return shownQueue(name) == stockQueue })
	return append([]string{stockQueue}, slices.Compact(slices.Sorted(slices.Values(names)))...), nil
}

// leaves are the queues that take jobs.
func leaves(queues map[string]api.Queue) (names []string) {
	for name, queue := range queues {
		if names = append(names, leaves(queue.Queues)...); len(queue.Queues) == 0 {
			names = append(names, name)
		}
	}
	return names
}

// chooseQueue takes the first queue of a list such as a.q@node1,*.q. It returns the site's name for it, the cluster's,
// and an expression for the hosts that the list allows with it, which is empty if it allows all.
func chooseQueue(call *kit.Call, entries []string) (name, queue, hosts string, err error) {
	var allowed []string
	for _, entry := range entries {
		pattern, host, _ := strings.Cut(entry, "@")
		first := cmp.Or(pattern, "*")
		if isPattern(first) {
			names, err := siteQueues(call)
			if err != nil {
				return "", "", "", err
			}
			names = append([]string{name}, names...) // the one that is chosen already comes first
			if at := slices.IndexFunc(names, func(each string) bool { return each != "" && isMatch(first, each) }); at >= 0 {
				first = names[at]
			}
		}
		meaning, err := call.Queue(first)
		if err != nil {
			return "", "", "", err
		}
		if name == "" {
			name, queue = first, meaning
		}
		if meaning == queue {
			allowed = append(allowed, cmp.Or(host, "*"))
		}
	}
	if expression := strings.Join(allowed, "|"); expression != "" && !slices.Contains(allowed, "*") {
		hosts, err = nodesThat(call, "host name or group "+expression, func(node api.Node) bool { return isHost(expression, node) })
	}
	return name, queue, hosts, err
}
