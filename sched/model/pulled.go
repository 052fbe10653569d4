package model

import "encoding/json"

// Pulled says where a job came from that a node has fetched from one of its sources.
type Pulled struct {
	Source string
	// ID is the source's own, in JSON: a string or a whole number.
	ID string
	By NodeID
	// Silent says that the source has no use for the outcome.
	Silent bool
}

// Name returns ID as plain text.
func (p *Pulled) Name() string {
	name := p.ID
	_ = json.Unmarshal([]byte(p.ID), &name) // which leaves a number as it is
	return name
}

const (
	// MaxPulled bounds the tasks of one fetch, and the outcomes given to one call of exit.
	MaxPulled = 1000
	// MaxOutcomes is how many may await a source before no more is pulled from it.
	MaxOutcomes = 10_000
)
