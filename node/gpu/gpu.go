// Package gpu finds a machine's NVIDIA GPUs.
package gpu

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/covey-sched/covey/sched/model"
)

// Device is a GPU, or a MIG instance of one.
type Device struct {
	// Number is nvidia-smi's for the GPU, which goes by the PCI bus.
	Number      string
	UUID, Model string
}

// IsInstance reports whether d is a part of its GPU, and so has no number of its own.
func (d Device) IsInstance() bool { return strings.HasPrefix(d.UUID, "MIG-") }

const maxOutput = 64 << 10

// List asks nvidia-smi. With an error it still returns the devices that were
// listed, since one that has fallen off the bus makes the command fail.
func List(ctx context.Context) ([]Device, error) {
	command := exec.CommandContext(ctx, "nvidia-smi", "-L")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	pipe, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		return nil, err
	}
	var output []byte
	ended := make(chan error, 1)
	go func() {
		output, _ = io.ReadAll(io.LimitReader(pipe, maxOutput))
		_ = pipe.Close()
		ended <- command.Wait()
	}()
	select {
	case err = <-ended:
	case <-ctx.Done(): // without a wait: no signal ends a process that is stuck in the driver
		_, _ = command.Cancel(), pipe.Close()
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("nvidia-smi did not answer: %w", context.Cause(ctx))
	}
	devices, odd := parse(output)
	if len(output) == maxOutput || len(devices) > model.MaxNamed {
		return nil, errors.New("nvidia-smi printed more than any machine has")
	}
	if err != nil || odd != "" {
		err = fmt.Errorf("nvidia-smi ended with %s, and said %.200q", command.ProcessState, odd)
	}
	return devices, err
}

// Drivers before 470 name an instance MIG-GPU-uuid/1/0.
var (
	gpuLine      = model.Pattern(`^GPU (\d{1,3}): ([ -~]{1,96}) \(UUID: (GPU-[\w-]{1,60})\)$`)
	instanceLine = model.Pattern(`^(MIG [!-~]{1,32}) +Device +\d+: \(UUID: (MIG-[\w/-]{1,60})\)$`)
)

// parse puts a GPU's instances in its place. It returns the first line that it cannot read, too.
func parse(output []byte) (devices []Device, odd string) {
	var gpu Device
	seen := map[string]bool{}
	for raw := range bytes.Lines(output) {
		line := string(bytes.TrimSpace(raw))
		if found := gpuLine().FindStringSubmatch(line); found != nil && !seen[found[3]] {
			gpu = Device{Number: found[1], Model: found[2], UUID: found[3]}
			devices, seen[gpu.UUID] = append(devices, gpu), true
		} else if found := instanceLine().FindStringSubmatch(line); found != nil && !seen[found[2]] && gpu.UUID != "" {
			devices = slices.DeleteFunc(devices, func(d Device) bool { return d == gpu })
			devices, seen[found[2]] = append(devices, Device{Number: gpu.Number, Model: gpu.Model + " " + found[1], UUID: found[2]}), true
		} else if line != "" {
			gpu, odd = Device{}, cmp.Or(odd, line)
		}
	}
	return devices, odd
}

// Select reads names as CUDA reads CUDA_VISIBLE_DEVICES: each is a number or the start of
// one UUID, and the first that is neither ends the list. A number stands for all of a GPU's instances.
func Select(devices []Device, names []string) (chosen []Device) {
	for _, name := range names {
		named := slices.DeleteFunc(slices.Clone(devices), func(d Device) bool {
			return d.Number != name && (len(name) <= len("GPU-") || !strings.HasPrefix(d.UUID, name))
		})
		if len(named) == 0 || len(named) > 1 && named[0].Number != name || slices.Contains(chosen, named[0]) {
			break
		}
		chosen = append(chosen, named...)
	}
	return chosen
}
