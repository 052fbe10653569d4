package ledger

import (
	"maps"

	"github.com/covey-sched/covey/sched/model"
)

type blob struct {
	content []byte
	users   int
}

// blobs has scripts and environments, each once.
type blobs map[model.Digest]blob

// use adds delta users to each, forgets those that nobody uses, and returns by how much what is in use has grown.
func (b blobs) use(delta int, digests ...model.Digest) (growth int) {
	for _, digest := range digests {
		entry := b[digest]
		if entry.users == 0 || entry.users+delta == 0 {
			growth += delta * len(entry.content)
		}
		if entry.users += delta; entry.users > 0 && digest != "" {
			b[digest] = entry
		} else {
			delete(b, digest)
		}
	}
	return growth
}

// Blob returns a live job's script or environment.
func (l *Ledger) Blob(digest model.Digest) []byte { return l.blobs[digest].content }

// useContent adds delta users to each of a live job's blobs and objects.
func (l *Ledger) useContent(job *model.Job, delta int) {
	l.blobs.use(delta, job.Spec.Script, job.Spec.Environment)
	for _, object := range job.Spec.Objects() {
		if l.objects[object] += delta; l.objects[object] == 0 {
			delete(l.objects, object)
		}
	}
}

// NeedsObjects is false only if Objects has none.
func (l *Ledger) NeedsObjects() bool { return len(l.objects)+len(l.History.withObjects) > 0 }

// Objects counts the live jobs that need each. Those that only wait for a retry, as of now, have zero.
func (l *Ledger) Objects(now model.Time) map[model.Object]int {
	needed := maps.Clone(l.objects)
	for _, r := range l.History.withObjects {
		if l.hasInputs(r, now) {
			for _, object := range r.Objects {
				needed[object] = l.objects[object]
			}
		}
	}
	return needed
}

func (l *Ledger) hasInputs(r *remains, now model.Time) bool {
	return r.Objects == nil || now < r.Ended.Add(l.Cluster.Settings.Retention.ForInputs())
}
