package confine

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/sched/model"
)

// unified stands for the v2 hierarchy among the names of v1 controllers.
const unified = "unified"

// ownCgroup is where this process is in one hierarchy, and where that hierarchy is mounted.
type ownCgroup struct{ dir, mount string }

// ownCgroups maps controllers to this process's cgroups, for those that are mounted.
func ownCgroups() map[string]ownCgroup {
	own := map[string]ownCgroup{}
	self, err := procfs.Self()
	if err != nil {
		return own
	}
	cgroups, _ := self.Cgroups()
	mounts, _ := self.MountInfo()
	for _, cgroup := range cgroups {
		controllers := cgroup.Controllers
		if cgroup.HierarchyID == 0 {
			controllers = []string{unified}
		}
		for _, controller := range controllers {
			for _, mount := range mounts {
				_, has := mount.SuperOptions[controller]
				inside, err := filepath.Rel(mount.Root, cgroup.Path)
				if (mount.FSType == "cgroup" && has || mount.FSType == "cgroup2" && controller == unified) && err == nil && filepath.IsLocal(inside) {
					own[controller] = ownCgroup{dir: filepath.Join(mount.MountPoint, inside), mount: mount.MountPoint}
				}
			}
		}
	}
	return own
}

// Capacity returns the CPUs and memory that this process may use, by its affinity and its cgroups.
func Capacity() (model.Resources, error) {
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		return model.Resources{}, os.NewSyscallError("sysinfo", err)
	}
	cpus, memory := float64(runtime.NumCPU()), float64(machine.Totalram)*float64(machine.Unit)
	own := ownCgroups()
	for _, controller := range []string{unified, "memory", "cpu"} {
		cgroup := own[controller]
		for dir := cgroup.dir; cgroup.mount != "" && len(dir) >= len(cgroup.mount) && dir != "/"; dir = filepath.Dir(dir) {
			memory = slices.Min(append(limitsIn(dir, "memory.max", "memory.limit_in_bytes"), memory))
			if quota := limitsIn(dir, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"); len(quota) == 2 {
				cpus = min(cpus, quota[0]/quota[1])
			}
		}
	}
	return model.Resources{CPU: model.Milli(math.Round(cpus * float64(model.Whole))), Memory: model.Bytes(memory)}, nil
}

// limitsIn returns the positive numbers in those of the files that exist; "max" and -1 mean no limit.
func limitsIn(dir string, files ...string) (numbers []float64) {
	for _, file := range files {
		text, _ := os.ReadFile(filepath.Join(dir, file))
		for field := range strings.FieldsSeq(string(text)) {
			if number, err := strconv.ParseFloat(field, 64); err == nil && number > 0 {
				numbers = append(numbers, number)
			}
		}
	}
	return numbers
}
