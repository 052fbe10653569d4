package hook_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/covey-sched/covey/agent/hook"
)

func TestHowCommandsEnd(t *testing.T) {
	for script, want := range map[string]string{
		"true":                             "<nil>",
		"[ $(wc -c) = 1048576 ]":           "<nil>",
		"sleep 600 & sleep 600 <&0 &":      "<nil>",
		`printf 'a\0b\377\nc' >&2; exit 3`: "exit code 3: a b c",
		"kill -9 $$":                       "signal SIGKILL",
		"cat /dev/zero >&2":                "it printed more than 4M",
	} {
		err := hook.Command{Script: script, Env: os.Environ(), Input: make([]byte, 1<<20), Timeout: time.Hour}.Run(t.Context())
		if got := fmt.Sprint(err); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestADaemonThatHoldsThePipesIsNotAwaited(t *testing.T) {
	var output strings.Builder
	const script = `exec 3>&1 4<&0; echo $(setsid -f sh -c 'echo $$; exec sleep 3600 >&3')`
	err := hook.Command{Script: script, Env: os.Environ(), Input: make([]byte, 1<<20), Output: &output, Timeout: time.Hour}.Run(t.Context())
	pid, _ := strconv.Atoi(strings.TrimSpace(output.String()))
	if err != nil || pid <= 1 || syscall.Kill(pid, syscall.SIGKILL) != nil {
		t.Errorf("got %v and the output %q, want the id of a living process", err, &output)
	}
}
