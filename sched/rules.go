package sched

import (
	"github.com/covey-sched/covey/sched/match"
	"github.com/covey-sched/covey/sched/model"
)

type ruleKey struct {
	text string
	// score tells a --rank from a --require.
	score bool
}

// rule is an expression over nodes, shared by the jobs that give it, with its values so far.
type rule struct {
	ruleKey
	*match.Expression[match.Node]
	uses int
	// known has the ids of the nodes whose value is in values, or for a condition in holds.
	known, holds bitset
	values       map[model.NodeID]float64
}

func compileRule(key ruleKey) (*match.Expression[match.Node], error) {
	if key.score {
		return match.Score[match.Node](key.text)
	}
	return match.Condition[match.Node](key.text)
}

// checkRule compiles only what no live job has given.
func (s *Scheduler) checkRule(key ruleKey, waitForNodes bool) error {
	if key.text == "" || s.rules[key] != nil && len(s.rules[key].Sensors) == 0 {
		return nil
	}
	expression, err := compileRule(key)
	if err != nil || waitForNodes || len(expression.Sensors) == 0 {
		return err
	}
	return checkNamed("sensor", expression.Sensors, s.sensorNames())
}

// useRule returns nil for no expression. A rule must be given back with dropRule.
func (s *Scheduler) useRule(key ruleKey) *rule {
	if key.text == "" {
		return nil
	}
	r := s.rules[key]
	if r == nil {
		expression, err := compileRule(key)
		if err != nil { // accepted by another release; it then holds of no node
			expression, _ = match.Condition[match.Node]("false")
		}
		r = &rule{ruleKey: key, Expression: expression, values: map[model.NodeID]float64{}}
		if s.rules[key] = r; r.Live {
			s.liveRules++
		}
	}
	r.uses++
	return r
}

func (s *Scheduler) dropRule(r *rule) {
	if r == nil {
		return
	}
	if r.uses--; r.uses == 0 {
		if delete(s.rules, r.ruleKey); r.Live {
			s.liveRules--
		}
	}
}

func (s *Scheduler) valueOn(r *rule, h *host) float64 {
	id := int(h.ID)
	if r.Live {
		return r.Value(s.describeNode(h, true))
	}
	if !r.known.has(id) {
		r.known.add(id)
		r.holds.remove(id)
		if value := r.Value(s.describeNode(h, false)); r.score {
			r.values[h.ID] = value
		} else if value != 0 {
			r.holds.add(id)
		}
	}
	if r.holds.has(id) {
		return 1
	}
	return r.values[h.ID]
}

func (s *Scheduler) describeNode(h *host, live bool) *match.Node {
	offer := &h.Offer
	node := &match.Node{
		Name: offer.Name, Rack: offer.Rack, Arch: offer.Arch, Labels: offer.Labels,
		CPUs: offer.Capacity.CPU.Float(), Memory: float64(offer.Capacity.Memory), Resources: model.Floats(offer.Capacity.Named),
	}
	if live {
		node.Load, node.LoadPerCPU, node.Sensors = s.reading(h, model.Load), s.reading(h, model.LoadPerCPU), map[string]any{}
		for sensor := range h.readings {
			node.Sensors[sensor] = s.reading(h, sensor)
		}
	}
	return node
}

func (s *Scheduler) readingsOf(h *host) model.Readings {
	adjusted := model.Readings{}
	for sensor := range h.readings {
		adjusted[sensor] = s.reading(h, sensor)
	}
	return adjusted
}
