package server

import (
	"cmp"

	"github.com/covey-sched/covey/agent/image"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// pinImage gives a draft's image its digest. Only the leader can check a token, and a stranger must not make this node call anywhere.
func (s *Server) pinImage(r *request, submission *api.Submission, pinned *model.Image) (err error) {
	if pinned == nil || pinned.Archive != "" {
		return nil
	}
	if _, err = s.ownerOf(r.Context(), r.origin); err == nil {
		pinned.Digest, err = image.Pin(r.Context(), pinned.Name, *cmp.Or(submission.ImageLogin, &model.Login{}))
	}
	return err
}
