package server

import (
	"cmp"
	"net/url"
	"strconv"
	"time"

	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

// maxWait bounds a long poll.
const maxWait = time.Minute

// params reads a request's parameters, and keeps the first fault.
type params struct {
	url.Values
	err error
}

func (r *request) params() *params { return &params{Values: r.URL.Query()} }

func (p *params) number(name, text string) uint64 {
	number, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 63)
	if err != nil {
		p.err = cmp.Or(p.err, model.Errorf(model.Invalid, "%s must be a whole number, not %.40q", name, text))
	}
	return number
}

// span reads a job's id from the path, with the parameters tasks and wait.
func (r *request) span() (service.Span, error) {
	p := r.params()
	span := service.Span{Job: model.JobID(p.number("a job's id", r.PathValue("id"))), Last: model.MaxTaskIndex}
	if text := p.Get("tasks"); text != "" {
		tasks, err := model.ParseSpans(text)
		if err != nil {
			return span, err
		}
		if len(tasks) > 1 {
			return span, model.Errorf(model.Invalid, "name one task or one range, not %.40q", text)
		}
		span.First, span.Last = tasks[0].First, tasks[0].Last
	}
	if text := p.Get("wait"); text != "" {
		wait, err := model.ParseDuration(text)
		span.Wait, p.err = min(wait, maxWait), cmp.Or(p.err, err)
	}
	return span, p.err
}
