package server

import (
	"bufio"
	"context"
	"errors"
	"net/http"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/agent/tasklog"
	"github.com/covey-sched/covey/sched/model"
)

// logMessage is one frame of a member's log on its way to the node that a client asked. The last has no Record.
type logMessage struct {
	Record *tasklog.Record
	Error  *model.Error
}

// serveLog trusts the member to have asked the leader whether its client may read this job.
func (s *Server) serveLog(w http.ResponseWriter, r *http.Request, body []byte) error {
	var request agent.LogRequest
	if err := model.Decode(body, &request); err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, tasklog.MaxData/2)
	flush := func() { _, _ = out.Flush(), http.NewResponseController(w).Flush() }
	var last logMessage
	err := s.Agent.ReadLog(r.Context(), request, func(record tasklog.Record) error {
		return model.WriteFrame(out, &logMessage{Record: &record})
	}, flush)
	if r.Context().Err() != nil {
		return r.Context().Err()
	}
	if err != nil {
		last.Error = &model.Error{Code: model.CodeOf(err), Message: err.Error()}
	}
	return errors.Join(model.WriteFrame(out, &last), out.Flush())
}

// readLog is agent.ReadLog on any member.
func (s *Server) readLog(ctx context.Context, host model.NodeID, request agent.LogRequest, emit func(tasklog.Record) error, caughtUp func()) error {
	if host == s.Self {
		return s.Agent.ReadLog(ctx, request, emit, caughtUp)
	}
	body, err := call(ctx, s.logPeers, host, "/log", &request)
	if err != nil {
		return err
	}
	defer body.Close()
	record := tasklog.Record{}
	for frames := model.NewFrameReader(body); ; {
		record = tasklog.Record{Data: record.Data[:0]} // the decoder fills the same buffer again
		message := logMessage{Record: &record}
		switch err := frames.Read(&message); {
		case err != nil:
			return errUnreachable{err}
		case message.Error != nil:
			return message.Error
		case record.Stream == 0:
			return nil
		}
		if err := emit(record); err != nil {
			return err
		}
		if frames.Drained() {
			caughtUp()
		}
	}
}
