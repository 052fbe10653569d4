package ledger

import (
	"errors"
	"fmt"

	"github.com/covey-sched/covey/sched/model"
)

// ErrStale refuses a batch that was decided on a state other than the current one.
var ErrStale = errors.New("the batch is not the next of the current epoch")

// ApplyBatch applies the log entry at index. Any error but ErrStale means that
// this copy can no longer follow the log.
func (l *Ledger) ApplyBatch(index uint64, batch *Batch) error {
	if err := model.CheckFormat("a log entry", batch.Format); err != nil {
		return err
	}
	if batch.Takeover {
		l.Epoch, l.Sequence = index, 0
		return nil
	}
	if batch.Epoch != l.Epoch || batch.Sequence != l.Sequence+1 {
		return ErrStale
	}
	l.Sequence++
	for i := range batch.Changes {
		if err := l.Apply(&batch.Changes[i]); err != nil {
			return fmt.Errorf("change %d of log entry %d: %w", i, index, err)
		}
	}
	return nil
}

// Apply makes one change, or refuses it and changes nothing.
func (l *Ledger) Apply(change *Change) error {
	switch {
	case change.Submit != nil:
		return l.submit(change.Submit)
	case change.Grant != nil:
		return l.grant(*change.Grant)
	case change.End != nil:
		return l.end(change.At, change.End)
	case change.Disband != nil:
		return l.disband(change.At, change.Disband)
	case change.Stop != 0:
		return l.stop(change.Stop, false)
	case change.Evict != 0:
		return l.stop(change.Evict, true)
	case change.Edit != nil:
		return l.edit(change.Edit)
	case change.Drop != nil:
		return l.drop(change.Drop)
	case change.Mark != nil:
		return l.mark(change.Mark)
	case change.Meet != nil:
		return l.meet(change.Meet)
	case change.Resume != nil:
		return l.resume(change.Resume)
	case change.Retry != nil:
		return l.retry(change.Retry)
	case change.Fetched != nil:
		l.noteFetched(change.At, change.Fetched)
	case change.Finish != 0:
		return l.finish(change.At, change.Finish)
	case change.Allocate != nil:
		return l.allocate(change.Allocate)
	case change.Answer != nil:
		return l.answer(change.Answer)
	case change.Launch != 0:
		return l.launch(change.Launch)
	case change.Conclude != nil:
		return l.conclude(change.Conclude)
	case change.Delivered != nil:
		l.deliver(change.Delivered)
	case change.Node != nil:
		l.putNode(*change.Node)
	case change.Cluster != nil:
		l.putCluster(*change.Cluster)
	case change.Credential != nil:
		l.Credentials[change.Credential.Secret] = *change.Credential
	case change.Revoke != "":
		delete(l.Credentials, change.Revoke)
	case change.Remember != nil:
		l.requests.add(*change.Remember)
	case change.Clock != 0:
		l.Clock = change.Clock
	case change.Past != nil:
		l.Past = *change.Past
	case change.Prune != 0:
		if l.History != nil {
			l.History.forgetBefore(change.Prune)
			l.History.forgetFilesBefore(change.Prune, &l.Cluster.Settings.Retention)
		}
	default:
		return model.Errorf(model.NewerFormat, "the log holds a kind of change that this covey does not know; install a newer covey")
	}
	return nil
}

func (l *Ledger) putNode(node model.Node) {
	old := l.Nodes[node.ID]
	if old == nil || node.State == model.NodeRemoved ||
		old.Offer.Address != node.Offer.Address || old.Offer.Name != node.Offer.Name {
		l.RosterVersion++
	}
	l.LastNode = max(l.LastNode, node.ID)
	l.indexNode(node)
}

func (l *Ledger) putCluster(cluster model.Cluster) {
	l.Cluster = cluster
	l.RosterVersion++
	if first := cluster.Generation.FirstJob; first > l.LastJob {
		l.LastJob = first - 1
	}
	if first := cluster.Generation.FirstContainer; first > l.LastContainer {
		l.LastContainer = first - 1
	}
	if l.History != nil {
		l.History.trim(cluster.Settings.Retention)
	}
}

func (l *Ledger) submit(submit *Submit) error {
	job := submit.Job
	if job.ID <= l.LastJob {
		return fmt.Errorf("job id %d was used before", job.ID)
	}
	l.LastJob = job.ID
	l.add(submit)
	return nil
}

func (l *Ledger) add(submit *Submit) {
	for _, content := range submit.Blobs {
		digest := model.DigestOf(content)
		l.blobs[digest] = blob{content: content, users: l.blobs[digest].users}
	}
	l.Jobs.add(submit.Job.ID, submit.Job.Clone())
	l.useContent(submit.Job, 1)
	l.indexPulled(submit.Job)
}

func (l *Ledger) drop(drop *Drop) error {
	job := l.Jobs.Get(drop.Job)
	if job == nil {
		return fmt.Errorf("job %d cannot drop tasks: it is not live", drop.Job)
	}
	into := &job.Stranded
	if drop.Ending.Cause == model.CauseUnmet {
		into = &job.Skipped
	} else if drop.Ending.State() == model.Cancelled {
		into = &job.Dropped
		for task := range job.Gangs {
			changeGang(job, task, func(run *model.GangRun) { run.Cancelled = run.Cancelled || task >= drop.First && task <= drop.Last })
		}
	}
	end := func(dropped model.TaskSet) {
		if len(dropped) > 0 {
			settle(job, dropped, drop.Ending)
			into.Include(dropped, job.AllTasks())
		}
	}
	end(undefer(job, drop.First, drop.Last))
	for i := range job.OwnAsks() {
		end(job.Asks[i].Pending.Cut(drop.First, drop.Last))
	}
	return nil
}

func (l *Ledger) mark(mark *Mark) error {
	job := l.Jobs.Get(mark.Job)
	if job == nil {
		return fmt.Errorf("job %d cannot be marked: it is not live", mark.Job)
	}
	job.Cancelled, job.Held, job.Locked, job.Obstacle = mark.Cancelled, mark.Held, mark.Locked, mark.Obstacle
	return nil
}

func (l *Ledger) edit(edit *Edit) error {
	job := l.Jobs.Get(edit.Job)
	if job == nil || len(edit.Asks) != len(job.Asks) || edit.Spec.Script != job.Spec.Script || edit.Spec.Environment != job.Spec.Environment {
		return fmt.Errorf("job %d cannot be edited: it is not live, or would become another job", edit.Job)
	}
	for i, ask := range edit.Asks {
		if job.Tasks.Running > 0 && ask.Shape.String() != job.Asks[i].Shape.String() {
			return fmt.Errorf("job %d cannot change its shape: containers hold it", edit.Job)
		}
	}
	if edit.Spec.Workdir != job.Spec.Workdir {
		job.PassedOver = nil
	}
	job.Spec = edit.Spec
	for i, ask := range edit.Asks {
		ask.Pending = job.Asks[i].Pending
		job.Asks[i] = ask
	}
	return nil
}

func (l *Ledger) finish(at model.Time, id model.JobID) error {
	job := l.Jobs.Get(id)
	if job == nil || !job.IsOver() {
		return fmt.Errorf("job %d cannot finish: it is not live, or has tasks left", id)
	}
	if l.History != nil && job.Tasks.Failed > 0 && job.App == nil {
		l.History.keep(remainsOf(job, at), l.Blob)
	}
	l.useContent(job, -1)
	l.Jobs.remove(id)
	job.Awaited = model.Awaited{}
	job.Ended, job.Tries, job.Granted, job.Gangs, job.Asks = at, nil, nil, nil, job.OwnAsks()
	job.Spec.Script, job.Spec.Environment, job.Spec.Manner = "", "", nil
	job.Spec.Command = job.Spec.BriefCommand() // which bounds the size of the history
	l.postOutcome(job)
	if l.History != nil {
		l.History.addJob(job)
		l.History.trim(l.Cluster.Settings.Retention)
	}
	return nil
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
