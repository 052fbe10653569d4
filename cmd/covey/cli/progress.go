package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// progressEvery is how often a bar is brought up to date.
const progressEvery = 200 * time.Millisecond

// statusLine is the terminal's last line, kept below whatever else is written to either stream.
var statusLine lastLine

type lastLine struct {
	mu   sync.Mutex
	text string
}

const eraseLine = "\r\x1b[K"

func (l *lastLine) set(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 0 && len(text) >= width {
		text = text[:width-1] // a line that wraps cannot be erased
	}
	if text != l.text {
		l.text = text
		fmt.Fprint(os.Stderr, eraseLine, text)
	}
}

func (l *lastLine) around(write func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.text != "" {
		fmt.Fprint(os.Stderr, eraseLine)
		defer fmt.Fprint(os.Stderr, l.text)
	}
	write()
}

func showsBar() bool { return IsTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" }

// showProgress draws an array's bar, and takes it away when the job has ended.
func showProgress(job api.Job) {
	if job.Tasks.Total > 1 && !job.State.Ended() {
		statusLine.set(progressBar(job, time.Now()))
	} else {
		statusLine.set("")
	}
}

func bar(done, total int64) string {
	const width = 20
	filled := int(done * width / total)
	return "[" + strings.Repeat("#", filled) + strings.Repeat("-", width-filled) + "]"
}

// newTransferBar returns a function that draws the bar of a transfer, and takes it away at its end.
func newTransferBar() func(done, total model.Bytes) {
	var began, drawn time.Time
	return func(done, total model.Bytes) {
		now := time.Now()
		switch began = cmp.Or(began, now); {
		case done == total:
			statusLine.set("")
		case now.Sub(drawn) > progressEvery:
			line := fmt.Sprintf("%s %s/%s", bar(int64(done), int64(total)), done, total)
			if drawn = now; now.After(began) {
				line += fmt.Sprintf(", %s/s", model.Bytes(float64(done)/now.Sub(began).Seconds()))
			}
			statusLine.set(line)
		}
	}
}

func progressBar(job api.Job, now time.Time) string {
	tasks := job.Tasks
	line := fmt.Sprintf("%s %d/%d done, %d running", bar(tasks.Ended(), tasks.Total), tasks.Ended(), tasks.Total, tasks.Running)
	if tasks.Failed > 0 {
		line += fmt.Sprintf(", %d failed", tasks.Failed)
	}
	if ran := tasks.Succeeded + tasks.Failed; ran > 0 && now.After(job.Started) {
		left := min(float64(now.Sub(job.Started))*float64(tasks.Total-tasks.Ended())/float64(ran), 1<<62)
		line += fmt.Sprintf(", %s left", formatSpan(max(time.Duration(left).Round(time.Second), time.Second)))
	}
	return line
}
