package gang

import (
	"cmp"
	"slices"
	"strings"
)

// Hosts returns the job's nodes, the first one first.
func Hosts() (hosts []Host, err error) {
	o, err := newOrder(nil)
	for _, host := range o.Hosts {
		hosts = append(hosts, Host{host.Name, int(host.Slots)})
	}
	return hosts, err
}

// Run passes the standard streams and signals on until all copies have ended.
func (l Launch) Run() (all []Ended, err error) {
	o, err := newOrder(l.Command)
	if err != nil {
		return nil, err
	}
	if l.Isolated {
		o.Environment = slices.DeleteFunc(o.Environment, func(entry string) bool { return !strings.HasPrefix(entry, "COVEY_") })
	}
	o.Environment, o.Dir = append(o.Environment, l.Environment...), cmp.Or(l.Dir, o.Dir)
	for _, copies := range l.Copies { // without a size they would get no rank, and their lines would be mixed
		o.Size += copies.Count
	}
	calls := make([]*call, len(l.Copies))
	for i, copies := range l.Copies {
		if o.First, o.Count = copies.First, copies.Count; l.Input {
			o.Readers = o.Count
		}
		calls[i] = &call{node: copies.Node, order: o}
	}
	runAll(calls)
	for _, c := range calls {
		err = cmp.Or(err, c.err)
		for i, ended := range c.ends {
			all = append(all, Ended{c.First + i, ended.Code, c.node, ended.err()})
		}
	}
	return all, err
}
