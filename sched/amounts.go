package sched

import (
	"math"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// amounts has a figure for each resource that the cluster knows, in the order of measures.names.
type amounts []int64

const unlimited = math.MaxInt64

func (a amounts) add(other amounts, times int64) {
	for i, amount := range other {
		a[i] += times * amount
	}
}

// measures turns resources into amounts, and amounts into shares of the cluster.
type measures struct {
	// names begins with CPUs and memory, and ends with the resources that belong to no node.
	names []string
	// counted has how much there is of those.
	counted map[string]model.Milli
	// capacity is that of the nodes that are not lost, and perUnit its inverse.
	capacity amounts
	perUnit  []float64
}

func (m *measures) zero() amounts { return make(amounts, len(m.names)) }

// measure leaves out resources that nobody offers, since what needs them never starts.
func (m *measures) measure(shape model.Resources, shared map[string]model.Milli) amounts {
	measured := m.zero()
	measured[0], measured[1] = int64(shape.CPU), int64(shape.Memory)
	for i, name := range m.names[2:] {
		measured[i+2] = int64(shape.Named[name] + shared[name])
	}
	return measured
}

// share returns the dominant share of the sum: the largest part that it is of any resource of the nodes.
func (m *measures) share(a, b amounts) (share float64) {
	for i, perUnit := range m.perUnit {
		amount := a[i]
		if b != nil {
			amount += b[i]
		}
		if part := float64(amount) * perUnit; part > share {
			share = part
		}
	}
	return share
}

// resolve turns a quota into amounts, with unset for each resource that it does not name.
func (m *measures) resolve(quota model.Quota, unset int64) amounts {
	if quota.IsZero() {
		return nil
	}
	resolved := slices.Repeat(amounts{unset}, len(m.names))
	for i, name := range m.names {
		if amount, named := quota.Amounts[name]; named {
			resolved[i] = amount
		} else if quota.Share > 0 && m.capacity[i] > 0 {
			resolved[i] = int64(math.Round(quota.Share * float64(m.capacity[i])))
		}
	}
	return resolved
}

// describe writes the resources of a that are not zero.
func (m *measures) describe(a amounts) model.Quota {
	described := model.Quota{Amounts: map[string]int64{}}
	for i, amount := range a {
		if amount != 0 {
			described.Amounts[m.names[i]] = amount
		}
	}
	return described
}
