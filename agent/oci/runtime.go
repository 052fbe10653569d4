// Package oci starts a process in an unpacked image by way of crun or runc. The runtime runs as the job's owner,
// sets up only what the process sees as its files, and exits; cgroups, signals and output stay the keeper's business.
package oci

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const cgroupMount = "/sys/fs/cgroup"

// FindRuntime returns the path of crun or else runc, or why this node can run no image.
func FindRuntime(dataDir string) (string, error) {
	crun, _ := exec.LookPath("crun")
	runc, _ := exec.LookPath("runc")
	if crun != "" && setting(cgroupMount+"/unified/cgroup.controllers") != "" {
		if crun = ""; runc == "" {
			return "", errors.New("crun refuses its hybrid cgroups, and runc is not installed")
		}
	}
	if crun == "" && runc == "" {
		return "", errors.New("neither crun nor runc is installed")
	}
	if err := checkKernel(dataDir); err != nil {
		return "", err
	}
	return filepath.Abs(cmp.Or(crun, runc))
}

// Describe returns the name of the runtime, or else why there is none.
func Describe(dataDir string) (name, lack string) {
	path, err := FindRuntime(dataDir)
	if err != nil {
		return "", err.Error()
	}
	return filepath.Base(path), ""
}

// checkKernel knows the common obstacles. Any other shows at a launch, which then passes the node over.
func checkKernel(dataDir string) error {
	var disk unix.Statfs_t
	switch {
	case errors.Is(unix.MountSetattr(-1, "", 0, &unix.MountAttr{}), unix.ENOSYS):
		return errors.New("its kernel is older than Linux 5.12")
	case setting("/proc/sys/user/max_user_namespaces") == "0", setting("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return errors.New("user namespaces are turned off")
	case os.Geteuid() != 0 && setting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1" && setting("/proc/self/attr/current") == "unconfined":
		return errors.New("AppArmor denies covey user namespaces")
	case unix.Statfs(dataDir, &disk) == nil && disk.Type == unix.OVERLAYFS_SUPER_MAGIC:
		return errors.New("its data folder is on overlayfs, which cannot hold another")
	}
	return nil
}

func setting(path string) string {
	text, _ := os.ReadFile(path) // most kernels lack some
	return strings.TrimSpace(string(text))
}
