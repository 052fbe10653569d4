package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

// launchPatience lets a container's node restart.
const launchPatience = 3 * time.Second

func (s *Server) allocate(r *request) error {
	var body api.Allocation
	id, err := r.jobWith(&body)
	if err != nil {
		return err
	}
	allocation := service.Allocation{Job: id}
	if allocation.Call, allocation.Wait, err = body.Parse(id); err != nil {
		return err
	}
	allocation.Wait = min(allocation.Wait, maxWait)
	return opAllocate.relay(s, r, allocation)
}

func (s *Server) finish(r *request) error {
	var body api.Finish
	id, err := r.jobWith(&body)
	if err != nil {
		return err
	}
	return opFinish.relay(s, r, service.Conclusion{Job: id, Finish: body})
}

func (s *Server) heartbeat(r *request) error {
	id, err := r.jobWith(&api.Empty{})
	if err != nil {
		return err
	}
	return opHeartbeat.relay(s, r, id)
}

func (r *request) jobWith(body any) (model.JobID, error) {
	if err := r.decode(body); err != nil {
		return 0, err
	}
	return r.jobID()
}

// launch needs no leader for the credentials to which the grant was given, since its token proves them too.
func (s *Server) launch(r *request) (err error) {
	var body api.Launch
	if err := r.decode(&body); err != nil {
		return err
	}
	launch := wire.Launch{RequestID: r.origin.RequestID, Command: body.Command, Script: body.Script}
	if launch.Job, launch.Task, err = api.ParseContainerID(r.PathValue("id")); err != nil {
		return err
	}
	if launch.Ticket, err = wire.ParseTicket(body.Token); err != nil {
		return err
	}
	if launch.Environment, err = body.Check(); err != nil {
		return err
	}
	if launch.Ticket.Holder != r.origin.Holder() {
		if _, err := opMayLaunch.fetch(r.Context(), s, r.origin, launch.Job); err != nil {
			return err
		}
	}
	if err := s.launchOnHost(r.Context(), &launch); err != nil {
		return err
	}
	return r.reply(api.Empty{})
}

func (s *Server) launchOnHost(ctx context.Context, launch *wire.Launch) error {
	if launch.Ticket.Node == s.Self {
		return s.Agent.Launch(ctx, *launch)
	}
	host, known := s.Book.Current().Peer(launch.Ticket.Node)
	for deadline := time.Now().Add(launchPatience); ; {
		body, err := call(ctx, s.peers, launch.Ticket.Node, "/launch", launch)
		if err == nil {
			return body.Close()
		}
		switch _, unreachable := errors.AsType[errUnreachable](err); {
		case !unreachable:
			return err
		case time.Now().After(deadline) && !known:
			return model.Errorf(model.Conflict, "the token's node is not a member of the cluster")
		case time.Now().After(deadline):
			return model.Errorf(model.Unavailable, "the container's node %s cannot be reached; try again, or release the container", host.Name)
		}
		select {
		case <-time.After(hostRetry):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Server) serveLaunch(_ http.ResponseWriter, r *http.Request, body []byte) error {
	var launch wire.Launch
	if err := model.Decode(body, &launch); err != nil {
		return err
	}
	return s.Agent.Launch(r.Context(), launch)
}
