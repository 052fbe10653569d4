package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"slices"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

func (s *Server) publicRoutes() http.Handler {
	mux := http.NewServeMux()
	for pattern, handle := range s.routes() {
		mux.HandleFunc(pattern, s.authenticated(handle))
	}
	mux.HandleFunc("/", s.authenticated(func(r *request) error {
		return model.Errorf(model.NotFound, "the API has no %s %.200q", r.Method, r.URL.Path)
	}))
	return mux
}

func (s *Server) routes() map[string]func(*request) error {
	return map[string]func(*request) error{
		"POST /v1/jobs":               s.submit,
		"GET /v1/jobs":                s.jobs,
		"GET /v1/jobs/{id}":           s.job,
		"GET /v1/jobs/{id}/tasks":     s.tasks,
		"GET /v1/jobs/{id}/logs":      s.logs,
		"POST /v1/cancel":             func(r *request) error { return s.changeJobs(r, opCancel) },
		"POST /v1/release":            func(r *request) error { return s.changeJobs(r, opRelease) },
		"POST /v1/hold":               func(r *request) error { return s.changeJobs(r, opHold) },
		"POST /v1/edit":               s.edit,
		"GET /v1/jobs/{id}/why":       s.why,
		"GET /v1/queues":              func(r *request) error { return opQueues.relay(s, r, service.None{}) },
		"POST /v1/nodes/{name}/drain": s.drain,
		"POST /v1/nodes/{name}/resume": func(r *request) error {
			return opDrain.relay(s, r, service.Drain{Node: r.PathValue("name"), Resume: true})
		},
		"GET /v1/nodes":           s.nodes,
		"DELETE /v1/nodes/{name}": s.removeNode,
		"POST /v1/join":           func(r *request) error { return s.relayBody(r, opJoin) },
		"POST /v1/invitations":    func(r *request) error { return s.createToken(r, true) },
		"POST /v1/tokens":         func(r *request) error { return s.createToken(r, false) },
		"GET /v1/tokens":          func(r *request) error { return opTokens.relay(s, r, service.None{}) },
		"DELETE /v1/tokens/{id}":  func(r *request) error { return opRevokeToken.relay(s, r, r.PathValue("id")) },
		"GET /v1/config":          func(r *request) error { return opSettings.relay(s, r, service.None{}) },
		"PATCH /v1/config":        func(r *request) error { return s.relayBody(r, opApply) },
		"GET /v1/backup":          s.backup,
		"GET /v1/openapi.json":    s.openAPI,
		"POST /v1/down":           func(r *request) error { return r.onThisNode(func() error { s.Node.Down(); return nil }) },
		"POST /v1/recover":        func(r *request) error { return r.onThisNode(s.Node.Recover) },

		"POST /v1/jobs/{id}/retry":       s.retry,
		"GET /v1/activity":               s.activity,
		"POST /v1/objects":               s.storeObject,
		"GET /v1/jobs/{id}/files":        s.listFiles,
		"GET /v1/jobs/{id}/files/{name}": s.sendFiles,
		"POST /v1/jobs/{id}/fetched":     s.fetched,

		"POST /v1/jobs/{id}/allocate":     s.allocate,
		"POST /v1/jobs/{id}/heartbeat":    s.heartbeat,
		"POST /v1/jobs/{id}/finish":       s.finish,
		"POST /v1/containers/{id}/launch": s.launch,
		"POST /v1/nodes/{name}/attach":    s.attach,
		"POST /v1/jobs/{id}/stdin":        s.stdin,
	}
}

func (s *Server) relayBody[In, Out any](r *request, op operation[In, Out]) error {
	var in In
	if err := r.decode(&in); err != nil {
		return err
	}
	return op.relay(s, r, in)
}

func (s *Server) submit(r *request) error {
	var submission api.Submission
	if err := r.decode(&submission); err != nil {
		return err
	}
	draft, err := submission.Draft()
	if err == nil {
		err = s.pinImage(r, &submission, draft.Job.Spec.Image)
	}
	if err != nil {
		return err
	}
	submitted, err := s.Submit(r.Context(), r.origin, draft)
	if err == nil {
		_, _ = r.out.Write(submitted) // a client that has left needs no error
	}
	return err
}

func (s *Server) retry(r *request) error {
	id, err := r.jobWith(&api.Empty{})
	if err != nil {
		return err
	}
	return opRetry.relay(s, r, id)
}

func (s *Server) jobs(r *request) error {
	p := r.params()
	query := api.JobQuery{
		State: p.Get("state"), User: p.Get("user"), Name: p.Get("name"),
		Before: model.JobID(p.number("before", p.Get("before"))), Limit: int(min(cmp.Or(p.number("limit", p.Get("limit")), api.MaxPage), api.MaxPage)),
	}
	states := []string{"held", "pending", "running", "succeeded", "failed", "cancelled", api.Active, api.Ended}
	if query.State != "" && !slices.Contains(states, query.State) {
		return model.Errorf(model.Invalid, "%.40q is not one of the states %v%s", query.State, states, model.Suggest(query.State, states))
	}
	if p.err != nil {
		return p.err
	}
	return opJobs.relay(s, r, query)
}

func (s *Server) activity(r *request) error {
	p := r.params()
	query := api.ActivityQuery{User: p.Get("user"), After: model.JobID(p.number("after", p.Get("after"))), Job: model.JobID(p.number("job", p.Get("job")))}
	if p.err != nil {
		return p.err
	}
	return opActivity.relay(s, r, query)
}

func (s *Server) job(r *request) error {
	job, err := r.jobAndWait()
	if err != nil {
		return err
	}
	return opJob.relay(s, r, job)
}

func (s *Server) tasks(r *request) error {
	span, err := r.span()
	if err != nil {
		return err
	}
	return opTasks.relay(s, r, span)
}

func (s *Server) why(r *request) error {
	id, err := r.jobID()
	if err != nil {
		return err
	}
	return opWhy.relay(s, r, id)
}

func (s *Server) drain(r *request) (err error) {
	var body api.Drain
	drain := service.Drain{Node: r.PathValue("name")}
	if err = r.decode(&body); err == nil && body.By != "" {
		drain.By, err = model.ParseDuration(body.By)
	}
	if err != nil {
		return err
	}
	return opDrain.relay(s, r, drain)
}

func (s *Server) changeJobs(r *request, op operation[service.Change, []api.Job]) error {
	var body api.Targets
	if err := r.decode(&body); err != nil {
		return err
	}
	return s.relayChange(r, op, api.Edit{Targets: body.Targets})
}

func (s *Server) edit(r *request) error {
	var body api.Edit
	if err := r.decode(&body); err != nil {
		return err
	}
	return s.relayChange(r, opEdit, body)
}

func (s *Server) relayChange(r *request, op operation[service.Change, []api.Job], body api.Edit) error {
	targets, spans := make([]service.Target, len(body.Targets)), 0
	for i, given := range body.Targets {
		targets[i].Job = given.Job
		if given.Tasks != "" {
			var err error
			if targets[i].Tasks, err = model.ParseSpans(given.Tasks); err != nil {
				return err
			}
		}
		if spans += max(len(targets[i].Tasks), 1); spans > api.MaxPage {
			return model.Errorf(model.TooLarge, "one request may name at most %d jobs and ranges of tasks", api.MaxPage)
		}
	}
	return op.relay(s, r, service.Change{Targets: targets, Edit: body.Changes})
}

// nodes answers from gossip when there is no leader, which is when people need it most.
func (s *Server) nodes(r *request) error {
	err := opNodes.relay(s, r, service.None{})
	if model.CodeOf(err) == model.Unavailable && r.origin.Local != nil {
		return r.reply(s.Node.Rumours())
	}
	return err
}

func (s *Server) removeNode(r *request) error {
	name := r.PathValue("name")
	self, _ := s.Book.Current().Peer(s.Self)
	err := opRemove.relay(s, r, name)
	if err != nil && name == self.Name && s.Node.WasRemoved() { // it was shut out before the answer could reach it
		return r.reply(api.Empty{})
	}
	return err
}

func (s *Server) createToken(r *request, invitation bool) error {
	token := service.NewToken{Invitation: invitation}
	if err := r.decode(&token.TokenRequest); err != nil {
		return err
	}
	_, _ = rand.Read(token.Secret[:]) // documented never to fail
	return opCreateToken.relay(s, r, token)
}

func (s *Server) backup(r *request) error {
	started := false
	return s.withLeader(r.Context(), func(ctx context.Context, on model.NodeID) error {
		err := opBackup.try(ctx, s, on, r.origin, service.None{}, func() io.Writer {
			started = true
			r.out.Header().Set("Content-Type", "application/gzip")
			return r.out
		})
		if err != nil && started {
			panic(http.ErrAbortHandler) // so that half a backup is not taken for a whole one
		}
		return err
	})
}

// onThisNode is for what must work without a leader, who alone can check a token.
func (r *request) onThisNode(do func() error) error {
	if r.origin.Local == nil || !r.origin.Local.Admin {
		return model.Errorf(model.Forbidden, "only root or the node's own user may do that, on the node's machine and without a token")
	}
	if err := do(); err != nil {
		return err
	}
	return r.reply(api.Empty{})
}
