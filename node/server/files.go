package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// hostsAtOnce bounds the members that one request asks at a time.
const hostsAtOnce = 32

// stream writes a long answer in large pieces. A failure breaks the connection, so that half of one is not taken for a whole one.
func stream(w io.Writer, write func(io.Writer) error) error {
	out := bufio.NewWriterSize(struct{ io.Writer }{w}, 256<<10)
	if write(out) != nil || out.Flush() != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}

func (s *Server) locateFiles(r *request) (service.FileHosts, error) {
	span, err := r.span()
	if err != nil {
		return service.FileHosts{}, err
	}
	return opLocateFiles.ask(r.Context(), s, r.origin, service.FileSpan{Span: span, Node: r.PathValue("name")})
}

func (s *Server) listFiles(r *request) error {
	found, err := s.locateFiles(r)
	if err != nil {
		return err
	}
	list := api.FileList{Ended: found.Ended, Nodes: make([]api.NodeFiles, len(found.Hosts))}
	var asking sync.WaitGroup
	turns := make(chan struct{}, hostsAtOnce)
	for i, host := range found.Hosts {
		turns <- struct{}{}
		asking.Go(func() {
			defer func() { <-turns }()
			sum, err := s.measureFiles(r.Context(), host.ID, found.RequestFor(&host))
			if sum.Node = host.Name; host.Removed {
				sum.Missing = "the node was removed from the cluster"
			} else if err != nil {
				sum.Missing = describeAbsence(err).Error()
			}
			list.Nodes[i] = sum
		})
	}
	asking.Wait()
	return r.reply(list)
}

func describeAbsence(err error) error {
	if _, unreachable := errors.AsType[errUnreachable](err); unreachable {
		return model.Errorf(model.Unavailable, "the node cannot be reached")
	}
	return err
}

// filesCall asks a member for an archive, or else for its sum.
type filesCall struct {
	Request agent.FilesRequest
	Archive bool
}

func (s *Server) measureFiles(ctx context.Context, host model.NodeID, request agent.FilesRequest) (sum api.NodeFiles, err error) {
	if host == s.Self {
		sum.Files, sum.Bytes, err = s.Agent.MeasureFiles(&request)
		return sum, err
	}
	body, err := call(ctx, s.logPeers, host, "/files", &filesCall{Request: request})
	if err != nil {
		return sum, err
	}
	defer body.Close()
	err = model.NewFrameReader(body).Read(&sum)
	return sum, err
}

func (s *Server) sendFiles(r *request) error {
	found, err := s.locateFiles(r)
	if err != nil {
		return err
	}
	if len(found.Hosts) == 0 {
		return model.Errorf(model.NotFound, "those tasks left no files on a node %.80q", r.PathValue("name"))
	}
	host := found.Hosts[len(found.Hosts)-1] // of several that have had the name, the latest
	request := found.RequestFor(&host)
	write := func(to io.Writer) error { return s.Agent.PackFiles(&request, to) }
	if host.ID != s.Self {
		body, err := call(r.Context(), s.logPeers, host.ID, "/files", &filesCall{Request: request, Archive: true})
		if err != nil {
			return describeAbsence(err)
		}
		defer body.Close()
		write = func(to io.Writer) error { _, err := io.Copy(to, body); return err }
	}
	r.out.Header().Set("Content-Type", api.TarType)
	return stream(r.out, write)
}

// serveFiles trusts the member to have asked the leader whether its client may read this job.
func (s *Server) serveFiles(w http.ResponseWriter, r *http.Request, body []byte) error {
	var asked filesCall
	if err := model.Decode(body, &asked); err != nil {
		return err
	}
	if asked.Archive {
		return stream(w, func(to io.Writer) error { return s.Agent.PackFiles(&asked.Request, to) })
	}
	sum, err := s.measureFiles(r.Context(), s.Self, asked.Request)
	if err != nil {
		return model.Errorf(model.Conflict, "%v", err)
	}
	return model.WriteFrame(w, &sum)
}

func (s *Server) fetched(r *request) error {
	var body api.Fetched
	id, err := r.jobWith(&body)
	if err != nil {
		return err
	}
	return opFetched.relay(s, r, ledger.Fetched{Job: id, Discard: body.Discard})
}
