package gridengine

import (
	"bufio"
	"cmp"
	"encoding/xml"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/covey-sched/covey/node/api"
)

// document writes XML, an element to a line.
type document struct {
	out *bufio.Writer
	// open has the elements that have been started.
	open []string
}

const schemas = "http://arc.liv.ac.uk/repos/darcs/sge/source/dist/util/resources/schemas/"

func newDocument(out *bufio.Writer, root, schema string) *document {
	fmt.Fprintf(out, "<?xml version='1.0'?>\n<%s  xmlns:xsd=\"%s%s.xsd\">\n", root, schemas, schema)
	return &document{out, []string{root}}
}

func escaped(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`<>&"'`, r) }) {
		return text
	}
	var safe strings.Builder
	_ = xml.EscapeText(&safe, []byte(text)) // a Builder does not fail
	return safe.String()
}

func (d *document) line(texts ...string) {
	_, _ = d.out.WriteString(blanks[:2*len(d.open)]) // Flush reports it
	for _, text := range texts {
		_, _ = d.out.WriteString(text)
	}
}

// start opens an element, whose tag may have attributes.
func (d *document) start(tag string) {
	d.line("<", tag, ">\n")
	name, _, _ := strings.Cut(tag, " ")
	d.open = append(d.open, name)
}

func (d *document) end() {
	name := d.open[len(d.open)-1]
	d.open = d.open[:len(d.open)-1]
	d.line("</", name, ">\n")
}

func (d *document) leaf(tag, text string) {
	name, _, _ := strings.Cut(tag, " ")
	d.line("<", tag, ">", escaped(text), "</", name, ">\n")
}

// element writes one that has only leaves, given as tags and texts in turn.
func (d *document) element(tag string, leaves ...any) {
	d.start(tag)
	d.leaves(leaves...)
	d.end()
}

func (d *document) leaves(leaves ...any) {
	for i := 0; i < len(leaves); i += 2 {
		d.leaf(fmt.Sprint(leaves[i]), fmt.Sprint(leaves[i+1]))
	}
}

func named(tag, name string) string { return tag + ` name="` + escaped(name) + `"` }

func (l *listing) writeXML(out *bufio.Writer, instances []instance, started, waiting []row) {
	d := newDocument(out, "job_info", "qstat/qstat")
	if d.start("queue_info"); l.full {
		groups := byInstance(started)
		for _, each := range instances {
			if !l.noIdle || groups[each.name()] != nil {
				l.writeInstanceXML(d, each, groups[each.name()])
			}
		}
	} else {
		l.writeRowsXML(d, started)
	}
	d.end()
	d.start("job_info")
	l.writeRowsXML(d, waiting)
	d.end()
	d.end()
}

func (l *listing) writeInstanceXML(d *document, i instance, rows []row) {
	d.start("Queue-List")
	d.leaves("name", i.name(), "qtype", "BIP", "slots_used", i.used(), "slots_resv", 0, "slots_total", i.total(), "load_avg", i.load("0.00"), "arch", architecture(i.Arch))
	if i.state() != "" {
		d.leaf("state", i.state())
	}
	if l.resources {
		for _, resource := range i.resources(l.resourceNames) {
			d.leaf(named("resource", resource.name)+` type="`+resource.source+`"`, resource.value)
		}
	}
	l.writeRowsXML(d, rows)
	d.end()
}

func (l *listing) writeRowsXML(d *document, rows []row) {
	for i := range rows {
		r, tag, since := &rows[i], `job_list state="pending"`, "JB_submission_time"
		if r.is&running != 0 {
			tag, since = `job_list state="running"`, "JAT_start_time"
		} else if r.is&finished != 0 {
			tag = `job_list state="zombie"`
		}
		d.start(tag)
		d.leaf("JB_job_number", r.id())
		d.leaf("JAT_prio", r.priority())
		d.leaf("JB_name", r.job.Name)
		d.leaf("JB_owner", r.job.User)
		d.leaf("state", r.state)
		if d.leaf(since, time.Unix(r.since, 0).Format("2006-01-02T15:04:05")); !l.full {
			d.leaf("queue_name", r.instance())
		}
		if r.role != "" {
			d.leaf("master", r.role)
		}
		if d.leaf("slots", strconv.FormatInt(r.slots, 10)); r.tasks != "" {
			d.leaf("tasks", r.tasks)
		}
		if l.requests && l.known[r.id()] != nil {
			writeRequestsXML(d, r, l.known[r.id()])
		}
		d.end()
	}
}

func writeRequestsXML(d *document, shown *row, job *api.Job) {
	r := requestOf(job)
	if d.leaf("full_job_name", job.Name); r.environment != "" {
		if d.leaf(named("requested_pe", r.environment), r.slots); shown.is&running != 0 {
			d.leaves(named("granted_pe", r.environment), shown.granted())
		}
	}
	for _, p := range r.hard.resources {
		d.leaf(named("hard_request", fullName(p.name))+` resource_contribution="0.000000"`, cmp.Or(p.value, "true"))
	}
	for _, p := range r.soft.resources {
		d.leaf(named("soft_request", fullName(p.name)), cmp.Or(p.value, "true"))
	}
	for _, each := range []struct {
		tag   string
		texts []string
	}{{"hard_req_queue", r.hard.queues}, {"soft_req_queue", r.soft.queues}, {"predecessor_jobs_req", r.after}} {
		for _, text := range each.texts {
			d.leaf(each.tag, text)
		}
	}
	d.leaf("binding", "NONE")
}

func writeSummaryXML(out *bufio.Writer, all []sums) {
	d := newDocument(out, "job_info", "qstat/qstat")
	for _, s := range all {
		d.element("cluster_queue_summary", "name", s.queue, "load", fmt.Sprintf("%.5f", s.load), "used", s.used, "resv", 0,
			"available", s.available, "total", s.total, "temp_disabled", 0, "manual_intervention", s.down)
	}
	d.end()
}
