package api

import (
	"cmp"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// Stored answers an upload. The content waits an hour, on the node that took it, for a job to name it.
type Stored struct {
	ID model.Object `json:"id"`
}

// Input is files that go with a job.
type Input struct {
	// Name is what `covey show` calls it.
	Name string `json:"name"`
	// Archive is the id of a stored tar archive, which holds files, folders and symbolic links, each folder before what is in it.
	Archive model.Object `json:"archive"`
	// Path is a file or folder that the Go client packs and stores, to lie under Name in the scratch folder.
	Path string `json:"-"`
}

func (s *Submission) addInputs(spec *model.Spec) (err error) {
	switch {
	case len(s.Inputs) > model.MaxInputs:
		return model.Errorf(model.TooLarge, "a job may have %d inputs; give the folder that holds them", model.MaxInputs)
	case len(s.Inputs) > 0 && s.Workdir != "":
		return model.Errorf(model.Invalid, "--input and --workdir exclude each other: inputs lie in the task's scratch folder")
	}
	for _, input := range s.Inputs {
		if err = cmp.Or(err, checkString("an input's name", input.Name, model.MaxPathBytes)); input.Path == "" {
			err = cmp.Or(err, input.Archive.Check())
		}
		spec.Inputs = append(spec.Inputs, model.Input{Name: input.Name, Archive: input.Archive})
	}
	return err
}

// Files is the standing of those that a job's tasks left in their scratch folders.
type Files struct {
	Fetched time.Time `json:"fetched,omitzero"`
	// KeptUntil is left out while they are kept without end.
	KeptUntil time.Time `json:"kept_until,omitzero"`
}

// FileList says where the files are that a job's finished tasks left.
type FileList struct {
	// Ended says that the job has, so that there will be no more.
	Ended bool        `json:"ended"`
	Nodes []NodeFiles `json:"nodes"`
}

// NodeFiles sums up those on one node.
type NodeFiles struct {
	Node  string      `json:"node"`
	Files int64       `json:"files"`
	Bytes model.Bytes `json:"bytes"`
	// Missing says why they cannot be had.
	Missing string `json:"missing,omitempty"`
}

// Fetched says that all the files of a finished job have been brought back, so that they need not be kept.
type Fetched struct {
	// Discard has them removed now, whether or not they have.
	Discard bool `json:"discard,omitempty"`
}

// Unfetched is one user's results on a node.
type Unfetched struct {
	User  string      `json:"user"`
	Bytes model.Bytes `json:"bytes"`
	// Jobs has the largest few.
	Jobs []model.JobID `json:"jobs"`
}

// HasObjects reports whether content goes with the job that the voters must copy first.
func (s *Submission) HasObjects() bool { return len(s.Inputs)+len(s.EachLine)+len(s.Lines) > 0 }
