package node

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/covey-sched/covey/node/gpu"
	"github.com/covey-sched/covey/sched/model"
)

// NoGPUs as the amount of the resource gpu offers none, whatever the machine has.
const NoGPUs = "none"

// gpuPatience allows for a driver that has yet to start each of many GPUs.
const gpuPatience = 20 * time.Second

func meansNoGPUs(amount string) bool { return amount == NoGPUs || amount == "0" }

// numberGPUs turns a count into devices, since each container must be told which are its own.
func numberGPUs(count string) (names []string, err error) {
	number, err := strconv.Atoi(strings.TrimSpace(count))
	if err != nil || number < 1 || number > model.MaxNamed {
		return nil, model.Errorf(model.Invalid, "resource gpu: %.40q is not a whole number up to %d, devices with commas as in \"0,1\" or \"0,\", %s or %s", count, model.MaxNamed, NoGPUs, Auto)
	}
	for i := range number {
		names = append(names, strconv.Itoa(i))
	}
	return names, nil
}

// addGPUs puts what the machine has into the offer that o has made. It never fails, and nothing of it is remembered.
func (o Options) addGPUs(ctx context.Context, offer *model.Offer, logger *slog.Logger) {
	given := o.Resources[model.GPU]
	if meansNoGPUs(given) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, gpuPatience)
	defer cancel()
	all, err := gpu.List(ctx)
	if errors.Is(err, exec.ErrNotFound) {
		logger.Info("no GPUs are detected, since nvidia-smi is not on the PATH")
	} else if err != nil {
		logger.Warn("detecting GPUs", "found", len(all), "error", err)
	}
	visible, allowed := all, []string(nil)
	if list, isSet := os.LookupEnv(model.VisibleGPUs); isSet {
		allowed = splitDevices(list)
		visible = gpu.Select(all, allowed)
	}

	names := offer.Devices[model.GPU]
	switch count := len(names); {
	case given == "":
		names = namesOf(visible, false)
	case strings.Contains(given, ","):
	case count <= len(visible): // by number, which stays the same at a start when nvidia-smi fails
		names = namesOf(visible[:count], true)
	case count <= len(allowed) && checkDevices(model.GPU, allowed) == nil:
		names = allowed[:count]
	case len(all) > 0:
		logger.Warn("more GPUs are offered than this node can see", "offered", count, "visible", len(visible))
	}
	if len(names) > 0 {
		addDevices(offer, model.GPU, names)
		labelGPUs(offer, gpu.Select(all, names))
	}
	if len(all) > 0 {
		logger.Info("GPUs are detected", "found", len(all), "offered", strings.Join(names, ","))
	}
}

func namesOf(devices []gpu.Device, byNumber bool) (names []string) {
	for _, device := range devices {
		if byNumber && !device.IsInstance() {
			names = append(names, device.Number)
		} else {
			names = append(names, device.UUID)
		}
	}
	return names
}

// labelGPUs joins models that differ, so that a job that requires one of them is never given another.
func labelGPUs(offer *model.Offer, devices []gpu.Device) {
	models := map[string]bool{}
	for _, device := range devices {
		models[device.Model] = true
	}
	if len(models) > 0 {
		labels := map[string]string{model.GPUModel: strings.Join(slices.Sorted(maps.Keys(models)), " + ")}
		maps.Copy(labels, offer.Labels)
		offer.Labels = labels
	}
}
