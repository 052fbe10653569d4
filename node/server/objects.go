package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

// objectsPerCall keeps a list of them well within maxCall.
const objectsPerCall = 10_000

func (s *Server) ownerOf(ctx context.Context, origin service.Origin) (model.User, error) {
	if caller := origin.Local; origin.Token == "" && caller != nil && !caller.Bystander {
		return caller.User, nil
	}
	return opOwner.ask(ctx, s, origin, service.None{})
}

func (s *Server) storeObject(r *request) error {
	owner, err := s.ownerOf(r.Context(), r.origin)
	if err != nil {
		return err
	}
	object, err := s.Store.Put(owner, r.Body)
	if err != nil {
		return err
	}
	return r.reply(api.Stored{ID: object})
}

// Submit queues a job once a majority of the voters has its objects, and returns an api.Submitted in JSON.
func (s *Server) Submit(ctx context.Context, origin service.Origin, draft api.Draft) (answer []byte, err error) {
	if draft.Lines == nil && len(draft.Job.Spec.Objects()) == 0 {
		return opSubmit.fetch(ctx, s, origin, draft)
	}
	owner, err := s.ownerOf(ctx, origin)
	if err != nil {
		return nil, err
	}
	objects, err := s.objectsOf(owner, &draft)
	if err != nil {
		return nil, err
	}
	unpin := s.Store.Pin(objects)
	defer func() { unpin(model.CodeOf(err) != model.Unavailable && ctx.Err() == nil) }()
	var written bytes.Buffer
	err = s.withLeader(ctx, func(ctx context.Context, on model.NodeID) (err error) {
		ctx, release := context.WithCancel(ctx)
		defer release()
		if draft.Holders, err = s.holdOnMajority(ctx, objects); err != nil {
			return err
		}
		return opSubmit.try(ctx, s, on, origin, draft, func() io.Writer { written.Reset(); return &written })
	})
	return written.Bytes(), err
}

// objectsOf stores a draft's lines, and returns all of its objects if they are the owner's.
func (s *Server) objectsOf(owner model.User, draft *api.Draft) (objects []model.Object, err error) {
	spec := &draft.Job.Spec
	if draft.Lines != nil {
		spec.Lines, err = s.Store.Put(owner, bytes.NewReader(draft.Lines))
	}
	if objects = spec.Objects(); slices.ContainsFunc(objects, func(object model.Object) bool { return !object.BelongsTo(owner) }) {
		err = cmp.Or(err, service.ErrNotYours)
	}
	return objects, err
}

// holdOnMajority returns voters that have the objects, and keep them until ctx ends. The others go on copying.
func (s *Server) holdOnMajority(ctx context.Context, objects []model.Object) (holders []model.NodeID, err error) {
	type outcome struct {
		voter model.NodeID
		err   error
	}
	known := s.Book.Current()
	outcomes := make(chan outcome, len(known.Voters))
	for _, voter := range known.Voters {
		go func() { outcomes <- outcome{voter, s.hold(ctx, voter, holdRequest{objects, s.Self})} }()
	}
	for range known.Voters {
		o := <-outcomes
		peer, _ := known.Peer(o.voter)
		switch _, unreachable := errors.AsType[errUnreachable](o.err); {
		case o.err == nil:
			if holders = append(holders, o.voter); 2*len(holders) > len(known.Voters) {
				return holders, nil
			}
		case unreachable || model.CodeOf(o.err) == model.Unavailable:
			err = cmp.Or[error](err, errUnreachable{o.err})
		case model.CodeOf(o.err) == model.NotFound:
			return nil, model.Errorf(model.NotFound, "an input is not stored, or no longer; store it again")
		default:
			err = fmt.Errorf("the inputs cannot be stored on a majority of the voters: on %s, %w", peer.Name, o.err)
		}
	}
	return nil, err
}

// holdRequest has a member get objects, first of all From that one.
type holdRequest struct {
	Objects []model.Object
	From    model.NodeID
}

// hold returns once a member has the objects, which it keeps until ctx ends.
func (s *Server) hold(ctx context.Context, on model.NodeID, request holdRequest) error {
	if on == s.Self {
		return s.holdHere(ctx, request)
	}
	body, err := call(ctx, s.logPeers, on, "/hold", &request)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = body.Close() })
	}
	return err
}

// holdHere gets all that it can, even once nobody waits for that.
func (s *Server) holdHere(ctx context.Context, request holdRequest) (err error) {
	unpin := s.Store.Pin(request.Objects)
	for _, object := range request.Objects {
		err = cmp.Or(s.Store.Ensure(context.WithoutCancel(ctx), object, request.From), err)
	}
	context.AfterFunc(ctx, func() { unpin(false) })
	return err
}

func (s *Server) serveHold(w http.ResponseWriter, r *http.Request, body []byte) error {
	var request holdRequest
	if err := model.Decode(body, &request); err != nil {
		return err
	}
	if err := s.holdHere(r.Context(), request); err != nil {
		return err
	}
	_ = http.NewResponseController(w).Flush() // a caller that has left ends the wait
	<-r.Context().Done()
	return nil
}

// Stock returns once a member has copies of the objects, or has tried to get them.
func (s *Server) Stock(ctx context.Context, on model.NodeID, objects []model.Object) (err error) {
	ctx, release := context.WithCancel(ctx)
	defer release()
	for chunk := range slices.Chunk(objects, objectsPerCall) {
		err = cmp.Or(s.hold(ctx, on, holdRequest{Objects: chunk}), err)
	}
	return err
}

type objectRequest struct {
	Object model.Object
	Offset model.Bytes
}

// ReadObject opens a member's copy from an offset on.
func (s *Server) ReadObject(ctx context.Context, from model.NodeID, object model.Object, offset model.Bytes) (io.ReadCloser, error) {
	return call(ctx, s.logPeers, from, "/object", &objectRequest{object, offset})
}

func (s *Server) serveObject(w http.ResponseWriter, _ *http.Request, body []byte) error {
	var request objectRequest
	if err := model.Decode(body, &request); err != nil {
		return err
	}
	file, err := s.Store.Read(request.Object)
	if err != nil {
		return err
	}
	defer file.Close()
	return stream(w, func(to io.Writer) error {
		_, err := io.Copy(to, io.NewSectionReader(file, int64(request.Offset), int64(request.Object.Size())))
		return err
	})
}

// PruneObjects drops those that no job needs.
func (s *Server) PruneObjects(ctx context.Context) error {
	return s.Store.Sweep(func(held []model.Object) (unneeded []model.Object, err error) {
		for chunk := range slices.Chunk(held, objectsPerCall) {
			more, err := opUnneeded.ask(ctx, s, service.Origin{}, chunk)
			if unneeded = append(unneeded, more...); err != nil {
				return unneeded, err
			}
		}
		return unneeded, nil
	})
}
