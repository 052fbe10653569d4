package api

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

// Qsub tells the commands that stand in for other schedulers' what a site's own names mean. Only those commands read it.
type Qsub struct {
	// Dialect is gridengine or torque, for a call that could be either. The default is gridengine.
	Dialect string `json:"dialect,omitempty" yaml:"dialect,omitempty"`
	// Queues and Projects map a name to a queue of the cluster, or to "ignore".
	Queues   map[string]string `json:"queues,omitempty"   yaml:"queues,omitempty"`
	Projects map[string]string `json:"projects,omitempty" yaml:"projects,omitempty"`
	// Resources map a name to a named resource, to "memory", to "labels.KEY" for a label of the nodes, or to "ignore".
	Resources map[string]string `json:"resources,omitempty" yaml:"resources,omitempty"`
}

// The words in a Qsub.
const (
	GridEngine  = "gridengine"
	Torque      = "torque"
	Ignore      = "ignore"
	LabelPrefix = "labels."
)

func qsubOf(stored []byte) *Qsub {
	settings := &Qsub{}
	_ = json.Unmarshal(stored, settings) // there are none at first
	return settings
}

func (q Qsub) encode() ([]byte, error) {
	dialect := GridEngine
	var err error
	if q.Dialect != "" {
		err = setChoice("dialect", new(strings.ReplaceAll(q.Dialect, " ", "")), &dialect, GridEngine, Torque)
		q.Dialect = dialect
	}
	for key, names := range map[string]map[string]string{"queues": q.Queues, "projects": q.Projects, "resources": q.Resources} {
		if len(names) > model.MaxQueues {
			return nil, model.Errorf(model.TooLarge, "%s may map at most %d names", key, model.MaxQueues)
		}
		for name, meaning := range names {
			err = cmp.Or(err, model.In(key, model.CheckText("the name", name)), model.In(key+": "+name, model.CheckIdentifier("its meaning", meaning)))
		}
	}
	stored, encodeErr := json.Marshal(q)
	return stored, cmp.Or(err, encodeErr)
}
