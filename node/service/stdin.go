package service

import (
	"time"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// Reader is the container that takes a job's standard input. It is zero between attempts.
type Reader struct {
	Container model.ContainerID
	Node      model.NodeID
}

// ReaderRequest asks for a job's Reader, once that is another than Known or Wait has passed.
type ReaderRequest struct {
	Job   model.JobID
	Known Reader
	Wait  time.Duration
}

func readerOf(l *ledger.Ledger, job *model.Job) Reader {
	for _, container := range l.OfJob(job.ID) {
		if container.Ask == 0 { // that of a lone task, and of a gang's or an application's master
			return Reader{container.ID, container.Node}
		}
	}
	return Reader{}
}

// FindReader is for the job's owner alone, not for admins: what it leads to can type into the owner's shell.
func FindReader(c *Call, request ReaderRequest) (Reader, error) {
	news := func(l *ledger.Ledger, job *model.Job) bool {
		return job.Ended != 0 || job.Spec.Stdin == model.NoStdin || readerOf(l, job) != request.Known
	}
	return watchJob(c, request.Job, request.Wait, news, func(l *ledger.Ledger, job *model.Job) (Reader, error) {
		return as(c, l, func(l *ledger.Ledger, caller Caller) (Reader, error) {
			switch {
			case caller.User != job.Owner:
				return Reader{}, model.Errorf(model.Forbidden, "only its owner may give job %d its standard input", job.ID)
			case job.Spec.Stdin == model.NoStdin:
				return Reader{}, model.Errorf(model.Invalid, "job %d was submitted without standard input", job.ID)
			case job.Ended != 0:
				return Reader{}, model.Errorf(model.Conflict, "job %d has ended", job.ID)
			}
			return readerOf(l, job), nil
		})
	})
}
