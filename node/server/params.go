package server

import (
	"cmp"
	"net/url"
	"strconv"
	"time"

	"github.com/covey-sched/covey/node/api"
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

func (r *request) jobID() (model.JobID, error) {
	var p params
	id := p.number("a job's id", r.PathValue("id"))
	return model.JobID(id), p.err
}

// jobAndWait reads a job's id from the path, and the parameter wait.
func (r *request) jobAndWait() (request service.JobRequest, err error) {
	if request.ID, err = r.jobID(); err == nil {
		request.Wait, err = api.ParseWait(cmp.Or(r.params().Get("wait"), "0"))
	}
	request.Wait = min(request.Wait, maxWait)
	return request, err
}

// span is jobAndWait with the parameter tasks.
func (r *request) span() (service.Span, error) {
	p := r.params()
	job, err := r.jobAndWait()
	span := service.Span{Job: job.ID, Wait: job.Wait, Last: model.MaxTaskIndex}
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
	return span, err
}
