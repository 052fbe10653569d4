// Package wire is the protocol between a node's process and its keeper. The
// link to the leader carries the same orders and reports.
package wire

import (
	"path/filepath"
	"time"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/sched/model"
)

// Version is the protocol's. A keeper outlives upgrades of its node's process,
// so fields may be added only if an older keeper can do without them.
const Version = 1

// Socket returns where the keeper of a data folder listens.
func Socket(dataDir string) string { return filepath.Join(dataDir, "keeper.sock") }

// Orders are the leader's committed decisions for one node.
type Orders struct {
	// Job precedes its first Start on each link, and holds until Forget or the link's end.
	Job   *Job
	Start []Start
	Stop  []model.ContainerID
	// Warn is Stop for a container whose master is being given notice, or is being stopped first.
	Warn []model.ContainerID
	// Open lets the command of a gang start.
	Open   []model.ContainerID
	Ack    []model.ContainerID
	Forget []model.JobID
	// TimeLimits are those that now hold for the running containers of these jobs.
	TimeLimits map[model.JobID]time.Duration
}

// Job is what a job's containers have in common.
type Job struct {
	ID          model.JobID
	Submitted   model.Time
	Owner       model.User
	Spec        model.Spec
	Script      []byte
	Environment []byte
	Settings    model.Settings
	// LaunchTimeout is how long an empty container waits.
	LaunchTimeout time.Duration

	// The node's process adds the rest.
	Account account.Account
	// Unsuitable says why this node cannot run the job.
	Unsuitable string
	Node, Rack string
	// Socket is the node's, and Program the path of the covey binary.
	Socket, Program string
	// Hooks is nil if the node has none.
	Hooks *Hooks
}

// Start is one container to start.
type Start struct {
	ID      model.ContainerID
	Job     model.JobID
	Task    model.Task
	Attempt uint32
	CPU     model.Milli
	Memory  model.Bytes
	Devices model.Devices
	Token   string
	// Afresh empties the scratch folder that an earlier attempt may have left.
	Afresh bool
	// Empty has it wait for a Launch.
	Empty bool
	Gang  *Gang
}

// Launch is a master's wish to fill an empty container. It does not come from the leader, so the keeper checks it.
type Launch struct {
	// Call is repeated in the Verdict, and RequestID is the same in a retry.
	Call                uint64
	RequestID           string
	Job                 model.JobID
	Task                model.Task
	Ticket              Ticket
	Command             []string
	Script, Environment []byte
}

// Verdict answers a Launch.
type Verdict struct {
	Call    uint64
	Refusal *model.Error
}

// Renewal replaces the keeper's lease, even with a shorter one.
type Renewal struct {
	// Until is on CLOCK_BOOTTIME.
	Until time.Duration
	// Kill names containers that must not run again. The rest are thawed.
	Kill []model.ContainerID
}

// Request goes to the keeper. An empty one only asks for a Report.
type Request struct {
	// Survey, unless zero, starts a link and asks for Holdings.
	Survey uint64
	Renew  *Renewal
	Orders *Orders
	Launch *Launch
	Staged *Staged
	// Down stops every container, and then the keeper.
	Down bool
	// Leave lets a keeper that runs nothing end at once.
	Leave bool
}

// Report comes from the keeper.
type Report struct {
	Version  int
	Holdings *Holdings
	// Fault, if set, says why no container can start now, or is empty when they can again.
	Fault *string
	Exits []model.Exit
	// Launched is an empty container that has been filled, or a gang's that is ready, for the leader. Verdict is for the node's process.
	Launched model.ContainerID
	Verdict  *Verdict
	// Stage asks the node's process to get what a job needs.
	Stage *Job
	// Logged names a job whose log has grown.
	Logged model.JobID
	// Lease is when the keeper's lease runs out, and Running how many containers it has.
	Lease   time.Duration
	Running int
	// Renewed confirms that Lease is that of the latest Renewal.
	Renewed bool
	// Ended is the last word: every exit has been reported. Down says that it was told to go down.
	Ended, Down bool
}

// Holdings is all that a keeper holds.
type Holdings struct {
	Survey uint64
	// Keeper is zero if the keeper does not answer.
	Keeper    model.Incarnation
	Isolation string
	// Running has the containers that have not ended, and Launched those of them that have been reported so.
	Running, Launched []model.ContainerID
	Exits             []model.Exit
	Retired           []Retired
	Fault             string
}

// Retired is an earlier incarnation that is known to run nothing.
type Retired struct {
	Keeper model.Incarnation
	// Clean means that it handed on every exit, so what is not reported never started.
	Clean bool
}
