package ledger

import "github.com/covey-sched/covey/sched/model"

// Batch is one log entry.
type Batch struct {
	Format int
	// Takeover starts a new epoch. Any other batch counts only if it is the next of the current epoch.
	Takeover        bool
	Epoch, Sequence uint64
	Changes         []Change
}

// Change is one decision. Exactly one field besides At is set. Apply copies
// what it keeps, so a change may be encoded after it was applied.
type Change struct {
	At model.Time

	Submit  *Submit
	Grant   *model.Container
	End     *End
	Disband *Disband
	// Stop asks a container to end; it holds its resources until it has.
	Stop model.ContainerID
	// Evict is Stop for a container whose task is to run again.
	Evict model.ContainerID
	Drop  *Drop
	Edit  *Edit
	Mark  *Mark
	Meet  *Meet
	// Resume ends a task's back-off.
	Resume  *Resume
	Retry   *Retry
	Fetched *Fetched
	// Finish moves a job with no task left into the history.
	Finish model.JobID

	Allocate *Allocate
	Answer   *Answer
	Launch   model.ContainerID
	Conclude *Conclude

	Delivered *Delivered

	Node       *model.Node
	Cluster    *model.Cluster
	Credential *model.Credential
	Revoke     model.Digest
	Remember   *Request
	// Prune forgets the jobs that ended before this time.
	Prune model.Time
	Clock model.Time
	Past  *model.Past
}

// Submit adds a job, with those of its blobs that the ledger lacks.
type Submit struct {
	Job   *model.Job
	Blobs [][]byte
}

// End removes a container.
type End struct {
	Job  model.JobID
	Exit model.Exit
	// Requeue, if set, makes the task pending again with this past. Otherwise Exit is its result.
	Requeue *model.Tries
	// NotBefore, unless zero, defers the requeued task.
	NotBefore model.Time
	// Decides is for a container of a gang, whose task goes on until a Disband. It makes this the gang's Ending.
	Decides bool
	// MasterOf is set if the container is the master of that task's gang.
	MasterOf *model.Task `msgpack:"-"`
}

// Disband ends an attempt of a gang whose containers have all ended. Requeue and NotBefore are as in End.
type Disband struct {
	Job       model.JobID
	Task      model.Task
	Ending    model.Ending
	Requeue   *model.Tries
	NotBefore model.Time
}

// Drop ends a job's pending tasks from First to Last.
type Drop struct {
	Job         model.JobID
	First, Last model.Task
	Ending      model.Ending
}

// Mark sets a job's flags.
type Mark struct {
	Job       model.JobID
	Cancelled bool
	Held      string
	Locked    bool
	Obstacle  string
}

// MarkOf returns the flags that a job has.
func MarkOf(job *model.Job) *Mark {
	return &Mark{Job: job.ID, Cancelled: job.Cancelled, Held: job.Held, Locked: job.Locked, Obstacle: job.Obstacle}
}

// Edit replaces how a job runs and what it asks for. Its tasks, script and environment stay.
type Edit struct {
	Job  model.JobID
	Spec model.Spec
	// Asks has one for each of the job's, without its Pending.
	Asks []model.Ask
}

// Allocate takes a master's call.
type Allocate struct {
	Job      model.JobID
	Sequence uint64
	// Confirmed is how much of the news has reached the master.
	Confirmed int
	Asks      []PlacedAsk
	// Release is a Stop for each.
	Release []model.ContainerID
}

// PlacedAsk replaces one of a job's asks, or follows the last.
type PlacedAsk struct {
	At  int
	Ask model.Ask
}

// Answer fixes what a master's latest call is told.
type Answer struct {
	Job      model.JobID
	Told     int
	Headroom model.Resources
}

// Conclude ends an application other than by the end of its master's task.
type Conclude struct {
	Job    model.JobID
	Ending model.Ending
}
