package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/node/link"
	"github.com/covey-sched/covey/node/port"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

// operation is something that only the leader does. It travels as msgpack and is answered in the API's JSON.
type operation[In, Out any] struct {
	name string
	run  func(*service.Call, In) (Out, error)
}

type envelope[In any] struct {
	Origin service.Origin
	In     In
}

// operations decodes and runs each operation by name.
var operations = map[string]func(*service.Call, []byte) (any, error){}

func define[In, Out any](name string, run func(*service.Call, In) (Out, error)) operation[In, Out] {
	operations[name] = func(c *service.Call, body []byte) (any, error) {
		var sent envelope[In]
		if err := model.Decode(body, &sent); err != nil {
			return nil, model.Errorf(model.Invalid, "%v", err)
		}
		c.Origin = sent.Origin
		return run(c, sent.In)
	}
	return operation[In, Out]{name, run}
}

var (
	opSubmit      = define("submit", service.Submit)
	opJobs        = define("jobs", service.Jobs)
	opJob         = define("job", service.Job)
	opTasks       = define("tasks", service.Tasks)
	opLocate      = define("locate", service.Locate)
	opCancel      = define("cancel", service.Cancel)
	opRelease     = define("release", service.Release)
	opHold        = define("hold", service.Hold)
	opEdit        = define("edit", service.Edit)
	opActivity    = define("activity", service.Activity)
	opRetry       = define("retry", service.Retry)
	opOwner       = define("owner", service.Owner)
	opLocateFiles = define("locate-files", service.LocateFiles)
	opFetched     = define("fetched", service.Fetched)
	opWhy         = define("why", service.Why)
	opQueues      = define("queues", service.Queues)
	opDrain       = define("drain", service.SetDrain)
	opNodes       = define("nodes", service.Nodes)
	opJoin        = define("join", service.Join)
	opRemove      = define("remove", service.Remove)
	opCreateToken = define("create-token", service.CreateToken)
	opTokens      = define("tokens", service.Tokens)
	opRevokeToken = define("revoke-token", service.RevokeToken)
	opSettings    = define("settings", service.Settings)
	opApply       = define("apply", service.Apply)
	opBackup      = define("backup", service.Backup)
	opAllocate    = define("allocate", service.Allocate)
	opMayLaunch   = define("may-launch", service.MayLaunch)
	opHeartbeat   = define("heartbeat", service.Heartbeat)
	opFinish      = define("finish", service.Finish)
	opRenew       = define("renew", service.Renew)
	opExpiredLogs = define("expired-logs", service.ExpiredLogs)
	opUnneeded    = define("unneeded", service.Unneeded)
	opStandings   = define("standings", service.Standings)
	opCrowding    = define("crowding", service.SetCrowding)
)

// RenewCertificate has the leader sign a request for this node's key.
func (s *Server) RenewCertificate(ctx context.Context, request []byte) ([]byte, error) {
	return opRenew.ask(ctx, s, service.Origin{}, request)
}

// ExpiredLogs asks the leader which of this node's logs may go.
func (s *Server) ExpiredLogs(ctx context.Context, logs []service.StoredLog) ([]bool, error) {
	return opExpiredLogs.ask(ctx, s, service.Origin{}, logs)
}

func (s *Server) serveOperation(w http.ResponseWriter, r *http.Request, body []byte) error {
	run, office := operations[r.PathValue("operation")], s.Node.Office()
	if run == nil {
		return model.Errorf(model.Conflict, "the leader runs an older covey, which lacks this request; upgrade it")
	}
	if office == nil {
		return leader.ErrDeposed
	}
	out, err := run(&service.Call{Context: r.Context(), Leader: office, Node: r.Context().Value(connKey{}).(*port.Conn).Peer}, body)
	if err != nil {
		return err
	}
	if writeAnswer(w, out) != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}

func writeAnswer(w io.Writer, out any) error {
	if stream, ok := out.(service.Stream); ok {
		return stream(w)
	}
	return json.NewEncoder(w).Encode(out)
}

// try runs the operation once on the given leader. sink is called when there is an answer to write.
func (o operation[In, Out]) try(ctx context.Context, s *Server, on model.NodeID, origin service.Origin, in In, sink func() io.Writer) error {
	if on == s.Self {
		office := s.Node.Office()
		if office == nil {
			return leader.ErrDeposed
		}
		out, err := o.run(&service.Call{Context: ctx, Leader: office, Node: s.Self, Origin: origin}, in)
		if err != nil {
			return err
		}
		return writeAnswer(sink(), out)
	}
	body, err := call(ctx, s.peers, on, "/leader/"+o.name, &envelope[In]{origin, in})
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err := io.Copy(sink(), body); err != nil {
		return errUnreachable{err}
	}
	return nil
}

// fetch returns the operation's answer in JSON.
func (o operation[In, Out]) fetch(ctx context.Context, s *Server, origin service.Origin, in In) ([]byte, error) {
	var answer bytes.Buffer
	err := s.withLeader(ctx, func(ctx context.Context, on model.NodeID) error {
		return o.try(ctx, s, on, origin, in, func() io.Writer { answer.Reset(); return &answer })
	})
	return answer.Bytes(), err
}

// ask returns the operation's answer.
func (o operation[In, Out]) ask(ctx context.Context, s *Server, origin service.Origin, in In) (out Out, err error) {
	answer, err := o.fetch(ctx, s, origin, in)
	if err == nil {
		err = json.Unmarshal(answer, &out)
	}
	return out, err
}

// relay answers a public request with the operation's answer.
func (o operation[In, Out]) relay(s *Server, r *request, in In) error {
	answer, err := o.fetch(r.Context(), s, r.origin, in)
	if err == nil {
		_, _ = r.out.Write(answer) // a client that has left needs no error
	}
	return err
}

const (
	// electionPatience outlasts an election, and the link's timeout on a node that does not vote.
	electionPatience = link.Timeout + 2500*time.Millisecond
	// minPatience is all that a request gets when the leader has been missing for longer than that.
	minPatience = 1500 * time.Millisecond
	retryPause  = 20 * time.Millisecond
)

// withLeader calls attempt until some leader has answered, so that an election is a pause and not an error.
func (s *Server) withLeader(ctx context.Context, attempt func(context.Context, model.NodeID) error) error {
	var deadline time.Time
	for sent := false; ; {
		status, changed := s.Tracker.Watch()
		troubleSince := status.Since
		if status.Leader != 0 {
			attemptCtx, cancel := context.WithCancel(ctx)
			detach := context.AfterFunc(status.Current, cancel)
			began := time.Now()
			err := attempt(attemptCtx, status.Leader)
			_, unreachable := errors.AsType[errUnreachable](err)
			again := err != nil && (unreachable || attemptCtx.Err() != nil || model.CodeOf(err) == model.NotLeader)
			detach()
			cancel()
			if !again {
				return err
			}
			if sent, troubleSince = true, time.Now(); troubleSince.Sub(began) > electionPatience {
				deadline = time.Time{} // a long wait went well until now
			}
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(max(minPatience, electionPatience-time.Since(troubleSince)))
		}
		if time.Now().After(deadline) {
			return s.noLeader(sent)
		}
		select {
		case <-changed:
		case <-time.After(retryPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// noLeader names the missing voters and the way out.
func (s *Server) noLeader(sent bool) error {
	var voters, missing []string
	for _, node := range s.Node.Rumours() {
		if node.Voter {
			voters = append(voters, node.Name)
		}
		if node.Voter && node.State != model.NodeReady.String() {
			missing = append(missing, node.Name)
		}
	}
	message := "the cluster has no leader that this node can reach; its voters are " + strings.Join(voters, ", ")
	if missing != nil {
		message = "the cluster has no leader: it needs a majority of its voters (" + strings.Join(voters, ", ") +
			"), and this node cannot reach " + strings.Join(missing, ", ")
	}
	message += ". Bring them back with `covey up`; if they are gone for good, run `covey recover` on a surviving voter"
	if sent {
		message += ". This request may still take effect"
	}
	return model.Errorf(model.Unavailable, "%s", message)
}
