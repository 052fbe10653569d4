package gpu_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/covey-sched/covey/node/gpu"
)

const listing = `GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-aa11)
GPU 1: NVIDIA A100-SXM4-40GB (UUID: GPU-ab22)
  MIG 3g.20gb     Device  0: (UUID: MIG-cc33)
  MIG 1g.5gb      Device  1: (UUID: MIG-GPU-ab22/7/0)
GPU 2: Tesla T4 (UUID: GPU-dd44)
`

func install(t *testing.T, script string) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func TestList(t *testing.T) {
	const one = "echo 'GPU 0: Tesla T4 (UUID: GPU-aa11)'\n"
	for name, test := range map[string]struct{ script, want, complaint string }{
		"instances stand for their GPU": {"printf '" + listing + "'", "[{0 GPU-aa11 NVIDIA H100 80GB HBM3} {1 MIG-cc33 NVIDIA A100-SXM4-40GB MIG 3g.20gb} " +
			"{1 MIG-GPU-ab22/7/0 NVIDIA A100-SXM4-40GB MIG 1g.5gb} {2 GPU-dd44 Tesla T4}]", ""},
		"CRLF and blank lines": {`printf '\r\nGPU 0: Tesla T4 (UUID: GPU-aa11)\r\n\r\n'`, "[{0 GPU-aa11 Tesla T4}]", ""},
		"no driver":            {"echo 'NVIDIA-SMI has failed' >&2; exit 9", "[]", `exit status 9, and said "NVIDIA-SMI has failed"`},
		"one is broken":        {one + "echo 'Unable to determine the device handle for gpu 0000:05:00.0'; exit 255", "[{0 GPU-aa11 Tesla T4}]", "Unable to"},
		"one twice":            {one + one, "[{0 GPU-aa11 Tesla T4}]", "GPU-aa11"},
		"nonsense":             {`printf 'GPU 0: \033[2J (UUID: GPU-aa11)\n\0\377\nGPU 1: T4 (UUID: GPU-a,b)'`, "[]", `\x1b[2J`},
		"a flood":              {"yes 'GPU 0: Tesla T4 (UUID: GPU-aa11)'", "[]", "more than any machine"},
		"too many":             {"seq -f 'GPU 0: Tesla T4 (UUID: GPU-%g)' 257", "[]", "more than any machine"},
	} {
		t.Run(name, func(t *testing.T) {
			install(t, test.script)
			devices, err := gpu.List(t.Context())
			if got := fmt.Sprint(devices); got != test.want || (err != nil) != (test.complaint != "") || !strings.Contains(fmt.Sprint(err), test.complaint) {
				t.Errorf("got %s and the error %v", got, err)
			}
		})
	}
}

func TestListWithoutTheCommand(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := gpu.List(t.Context()); !errors.Is(err, exec.ErrNotFound) {
		t.Error(err)
	}
}

func TestListEndsACommandThatHangs(t *testing.T) {
	alive := filepath.Join(t.TempDir(), "alive")
	if err := syscall.Mkfifo(alive, 0o600); err != nil {
		t.Fatal(err)
	}
	install(t, "printf '"+listing+"'; sleep 3600 3>"+alive)
	ctx, cancel := context.WithCancel(t.Context())
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		pipe, _ := os.Open(alive) // which returns once sleep has it
		defer pipe.Close()
		cancel()
		_, _ = pipe.Read(make([]byte, 1))
	}()
	if devices, err := gpu.List(ctx); devices != nil || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v and the error %v", devices, err)
	}
	<-gone
}

func TestSelect(t *testing.T) {
	install(t, "printf '"+listing+"'")
	devices, _ := gpu.List(t.Context())
	for names, want := range map[string]string{
		"": "", "-1": "", "NoDevFiles": "", "GPU-": "", "MIG-": "",
		"2 0": "GPU-dd44 GPU-aa11", "0 7 2": "GPU-aa11", "0 0": "GPU-aa11", "GPU-dd MIG-cc33": "GPU-dd44 MIG-cc33", "1": "MIG-cc33 MIG-GPU-ab22/7/0",
	} {
		var got []string
		for _, device := range gpu.Select(devices, strings.Fields(names)) {
			got = append(got, device.UUID)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q selects %v, and not %s", names, got, want)
		}
	}
}
