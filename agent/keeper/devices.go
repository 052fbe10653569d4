package keeper

import (
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

// appendGPUs shows CUDA the container's own GPUs, or none. Numbers must mean the
// same in every container, and what they mean to nvidia-smi, so their order is fixed too.
func appendGPUs(environment []string, devices model.Devices) []string {
	return append(environment, model.VisibleGPUs+"="+strings.Join(devices[model.GPU], ","), model.GPUOrder+"=PCI_BUS_ID")
}
