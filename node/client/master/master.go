// Package master is for programs that ask covey for containers and launch what they like in them.
// It keeps the sequences and the totals, and rides out elections and restarts of nodes, so that
// each grant and each end of a container is delivered exactly once. docs/applications.md has the rules.
package master

import (
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

const (
	longPoll   = "30s"
	retryPause = 200 * time.Millisecond
	// beatsPerLease leaves most of a lease for riding out trouble.
	beatsPerLease = 6
)

// Master is one attempt of an application's master. One goroutine calls Next and Poll; any may call the rest.
type Master struct {
	Job    model.JobID
	Client *client.Client

	stopBeating        context.CancelFunc
	sequence, received uint64

	mu      sync.Mutex
	changes changes
	// interrupt is set while a call only waits for news.
	interrupt context.CancelFunc
}

// Attach is for a program that was submitted with --app. After a restart, the news has what the job holds,
// and the ends that the last attempt may have missed.
func Attach(ctx context.Context) (*Master, api.News, error) {
	job, err := strconv.ParseUint(os.Getenv("COVEY_JOB"), 10, 63)
	if err != nil {
		return nil, api.News{}, errors.New("this program is an application master; start it with `covey run --app`")
	}
	m := &Master{Job: model.JobID(job), Client: client.Local(client.FindDir(), os.Getenv("COVEY_TOKEN")), stopBeating: func() {}}
	news, err := m.Poll(ctx)
	return m, news, err
}

// Register makes this process the master of a new application, for which job gives the name, queue, folder and the like.
// It stays alive until Finish, or the end of ctx or of the process.
func Register(ctx context.Context, c *client.Client, job api.Submission) (*Master, error) {
	job.App, job.External = true, true
	id, err := c.Submit(ctx, &job)
	if err != nil {
		return nil, err
	}
	m := &Master{Job: id, Client: c}
	ctx, m.stopBeating = context.WithCancel(ctx)
	go m.beat(ctx)
	return m, nil
}

func (m *Master) beat(ctx context.Context) {
	for {
		beat, err := m.Client.Heartbeat(ctx, m.Job)
		if err != nil && !client.IsTransient(err) {
			return // Next says why
		}
		if !pause(ctx, max(time.Duration(beat.Lease*float64(time.Second))/beatsPerLease, retryPause)) {
			return
		}
	}
}

func pause(ctx context.Context, length time.Duration) (whole bool) {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

// Add asks for Count more containers under the ask's key, or for one more without a Count.
// Like Set and Release, it is sent by Next or Poll, and at once if Next is waiting.
func (m *Master) Add(ask api.Ask) { m.queue(change{ask: ask, adds: true}) }

// Set changes an ask. Its Count is the total under the key, so zero withdraws what is outstanding.
func (m *Master) Set(ask api.Ask) { m.queue(change{ask: ask}) }

// Release gives a container back, and stops it if it was launched.
func (m *Master) Release(id string) { m.queue(change{release: id}) }

func (m *Master) queue(c change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.changes.unsent = append(m.changes.unsent, c); m.interrupt != nil {
		m.interrupt()
	}
}

// Next sends what has changed, and waits for news. It loses none if ctx ends.
// If a change is refused, it says why and drops that one; the next call goes on with the rest.
func (m *Master) Next(ctx context.Context) (api.News, error) { return m.exchange(ctx, true) }

// Poll is Next without the wait.
func (m *Master) Poll(ctx context.Context) (api.News, error) { return m.exchange(ctx, false) }

func (m *Master) exchange(ctx context.Context, wait bool) (api.News, error) {
	for {
		news, more, err := m.call(ctx, wait)
		switch {
		case err == nil && (len(news.Granted)+len(news.Completed)+len(news.Preempting) > 0 || !wait && !more):
			return news, nil
		case err == nil:
		case ctx.Err() != nil:
			return news, context.Cause(ctx)
		case errors.Is(err, context.Canceled): // by a change
		case !client.IsTransient(err):
			return news, err
		default:
			pause(ctx, retryPause)
		}
	}
}

// call takes a new sequence for each try, so that a try may carry more than the last. It reports whether changes are left.
func (m *Master) call(ctx context.Context, wait bool) (news api.News, more bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m.sequence++
	allocation := &api.Allocation{Sequence: m.sequence, Received: new(m.received)}
	m.mu.Lock()
	taken := m.changes.fill(allocation)
	// A call with changes does not wait and is not interrupted, so that a stream of changes cannot keep news away.
	if wait && taken == 0 {
		allocation.Wait, m.interrupt = longPoll, cancel
	}
	m.mu.Unlock()

	news, err = m.Client.Allocate(ctx, m.Job, allocation)

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.interrupt = nil; err == nil {
		m.received = m.sequence
		m.changes.accepted(taken, allocation, &news)
	} else if ctx.Err() == nil && !client.IsTransient(err) && !m.changes.refused(taken) {
		err = nil
	}
	return news, len(m.changes.unsent) > 0, err
}

// Launch starts a command in a granted container. Whatever the outcome, the container's end comes as news.
func (m *Master) Launch(ctx context.Context, grant api.Grant, launch api.Launch) error {
	launch.Token = grant.Token
	err := m.Client.Launch(ctx, grant.ID, &launch)
	if err != nil && model.CodeOf(err) != model.Conflict { // which says that it runs or has ended
		m.Release(grant.ID)
	}
	return err
}

// Logs copies what a container has written so far.
func (m *Master) Logs(ctx context.Context, id string, stdout, stderr io.Writer) error {
	job, task, err := api.ParseContainerID(id)
	if err != nil {
		return err
	}
	_, err = m.Client.Logs(ctx, api.Target{Job: job, Tasks: strconv.FormatInt(int64(task), 10)}, client.LogOptions{
		Output: func(frame *api.LogFrame, data []byte) (err error) {
			if frame.Stream == api.Stderr {
				_, err = stderr.Write(data)
			} else {
				_, err = stdout.Write(data)
			}
			return err
		},
	})
	return err
}

// Finish ends the application and its containers: with success, or with a failure for which no master is restarted.
func (m *Master) Finish(ctx context.Context, failure error) error {
	defer m.stopBeating()
	var finish api.Finish
	if failure != nil {
		finish = api.Finish{ExitCode: 1, Reason: failure.Error()}
	}
	return m.Client.Finish(ctx, m.Job, finish)
}
