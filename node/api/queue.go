package api

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

// Quota is a share of the cluster, such as "30%", or amounts, such as "cpus=16 memory=64G". YAML may give those as a map.
type Quota string

// UnmarshalYAML takes either form.
func (q *Quota) UnmarshalYAML(decode func(any) error) error {
	var amounts map[string]string
	if decode(&amounts) != nil {
		return decode((*string)(q))
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		pairs = append(pairs, name+"="+strings.ReplaceAll(amounts[name], " ", ""))
	}
	*q = Quota(strings.Join(pairs, " "))
	return nil
}

// Queue is the settings of one queue.
type Queue struct {
	Guarantee Quota    `json:"guarantee,omitempty"  yaml:"guarantee,omitempty"`
	Weight    *float64 `json:"weight,omitempty"     yaml:"weight,omitempty"`
	Limit     Quota    `json:"limit,omitempty"      yaml:"limit,omitempty"`
	UserLimit Quota    `json:"user_limit,omitempty" yaml:"user_limit,omitempty"`
	// Users, if given, are the only ones who may submit.
	Users      *[]string          `json:"users,omitempty"      yaml:"users,omitempty,flow"`
	Thresholds map[string]float64 `json:"thresholds,omitempty" yaml:"thresholds,omitempty"`
	Queues     map[string]Queue   `json:"queues,omitempty"     yaml:"queues,omitempty"`
}

// QueueOf spells a queue out, without those below it.
func QueueOf(q *model.Queue) Queue {
	queue := Queue{
		Guarantee: Quota(q.Guarantee.String()), Weight: &q.Weight, Limit: Quota(q.Limit.String()), UserLimit: Quota(q.UserLimit.String()), Thresholds: q.Thresholds,
	}
	if q.Restricted {
		queue.Users = new(append([]string{}, q.Users...))
	}
	return queue
}

func queuesBelow(parent string, all []model.Queue) map[string]Queue {
	below := map[string]Queue{}
	for i := range all {
		if all[i].Parent == parent {
			queue := QueueOf(&all[i])
			queue.Queues = queuesBelow(all[i].Name, all)
			below[all[i].Name] = queue
		}
	}
	return below
}

type queueList []model.Queue

func flattenQueues(tree map[string]Queue) ([]model.Queue, error) {
	var list queueList
	if _, err := list.add(model.Queue{Guarantee: model.Quota{Share: 1}}, tree, 1); err != nil {
		return nil, err
	}
	if !list.has(model.DefaultQueue) {
		list = append(list, model.Queue{Name: model.DefaultQueue, Weight: 1})
	}
	return list, nil
}

func (list queueList) has(name string) bool {
	return slices.ContainsFunc(list, func(q model.Queue) bool { return q.Name == name })
}

// add appends the queues below parent, and returns what parent is guaranteed: its own word, or else the sum of theirs.
func (list *queueList) add(parent model.Queue, below map[string]Queue, depth int) (model.Quota, error) {
	promised := model.Quota{Amounts: map[string]int64{}}
	for _, spelled := range slices.Sorted(maps.Keys(below)) {
		given := below[spelled]
		queue, err := given.parse(spelled)
		switch queue.Parent = parent.Name; {
		case err != nil:
		case list.has(queue.Name):
			err = model.Errorf(model.Invalid, "another queue has this name; each needs its own, for --queue")
		case len(*list) >= model.MaxQueues || depth > model.MaxQueueDepth:
			err = model.Errorf(model.TooLarge, "there may be at most %d queues, %d deep", model.MaxQueues, model.MaxQueueDepth)
		case queue.Name == model.DefaultQueue && len(given.Queues) > 0:
			err = model.Errorf(model.Invalid, "it takes the jobs that name no queue, so it can have none below it")
		case len(given.Queues) > 0 && !queue.UserLimit.IsZero():
			err = model.Errorf(model.Invalid, "user_limit belongs on the queues below it, which take the jobs")
		}
		var guarantee model.Quota
		if err == nil {
			*list = append(*list, queue)
			guarantee, err = list.add(queue, given.Queues, depth+1)
		}
		if err == nil && exceeds(guarantee, queue.Limit) {
			err = model.Errorf(model.Invalid, "its guarantee of %s is above its limit of %s", guarantee, queue.Limit)
		}
		if err != nil {
			return promised, model.In(spelled[:min(len(spelled), 80)], err)
		}
		promised.Share += guarantee.Share
		for name, amount := range guarantee.Amounts {
			promised.Amounts[name] += amount
		}
	}
	if parent.Guarantee.IsZero() {
		return promised, nil
	}
	if exceeds(promised, parent.Guarantee) {
		return promised, model.Errorf(model.Invalid, "the guarantees add up to %s, and there is only %s to give", promised, parent.Guarantee)
	}
	return parent.Guarantee, nil
}

// exceeds compares shares with shares and amounts with amounts; how the two relate changes with the cluster.
func exceeds(quota, bound model.Quota) bool {
	for name, most := range bound.Amounts {
		if quota.Amounts[name] > most {
			return true
		}
	}
	return bound.Share > 0 && quota.Share > bound.Share+1e-9
}

func (q *Queue) parse(name string) (model.Queue, error) {
	queue := model.Queue{Name: strings.ToLower(name), Weight: *cmp.Or(q.Weight, new(1.0)), Restricted: q.Users != nil}
	err := cmp.Or(
		model.CheckIdentifier("the queue name", name),
		q.Guarantee.parse("guarantee", &queue.Guarantee), q.Limit.parse("limit", &queue.Limit), q.UserLimit.parse("user_limit", &queue.UserLimit),
		setWhole("thresholds", &q.Thresholds, &queue.Thresholds, parseReadings),
	)
	if !(queue.Weight >= 0.001 && queue.Weight <= 1e6) {
		err = cmp.Or(err, model.Errorf(model.Invalid, "weight: %v is outside the range from 0.001 to 1000000", queue.Weight))
	}
	for _, user := range *cmp.Or(q.Users, &[]string{}) {
		if queue.Users = append(queue.Users, user); user == "" || strings.ContainsAny(user, " ,*") || user[0] == '@' {
			err = cmp.Or(err, model.Errorf(model.Invalid, "users: %.80q is not one user's name; list each, or leave users out to let everyone submit", user))
		}
		err = cmp.Or(err, model.CheckText("users: the name", user))
	}
	return queue, err
}

func (q Quota) parse(key string, into *model.Quota) (err error) {
	if q == "" {
		return nil
	}
	if *into, err = model.ParseQuota(string(q)); err == nil && into.IsZero() && key != "guarantee" {
		err = model.Errorf(model.Invalid, "0%% would let nothing run; `users: []` closes a queue")
	}
	return model.In(key, err)
}

// QueueStatus is how a queue stands. Shares are dominant ones, from 0 to 1.
type QueueStatus struct {
	Name   string `json:"name"`
	Parent string `json:"parent,omitempty"`
	Queue
	Standing
	// ByUser has the users with unfinished jobs.
	ByUser []UserStatus `json:"by_user"`
}

// UserStatus is how a user stands within a queue.
type UserStatus struct {
	User string `json:"user"`
	Standing
}

// Standing is what a queue or a user has and waits for. Share includes what is reserved.
type Standing struct {
	Share     float64 `json:"share"`
	PastShare float64 `json:"past_share"`
	// Used and Reserved are by resource, with memory in bytes.
	Used     map[string]float64 `json:"used"`
	Reserved map[string]float64 `json:"reserved"`
	// Running and Pending count tasks; Pending leaves out those that are held, or beyond an array's limit.
	Running int64 `json:"running"`
	Pending int64 `json:"pending"`
}
