package oci

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/account"
)

// Bundle is what a container is made of.
type Bundle struct {
	// Image is the unpacked one, which stays as it is. Changes go to Folder, which is empty and the user's.
	Image, Folder string
	Runtime       string
	// Program is covey's binary, which is the first process inside. It inherits so many descriptors beyond the standard three.
	Program     string
	Descriptors int
	// Mounts are paths of the node that are the same inside.
	Mounts []string
	// Drivers are files that go to DriverFolder.
	Drivers []string
}

// Isolate has the process that calls Start begin in namespaces of its own, in which it may mount though it is user.
func Isolate(sys *syscall.SysProcAttr, user *account.Account) {
	if sys.Cloneflags = unix.CLONE_NEWNS; user.UID == 0 {
		return
	}
	same := func(id uint32) syscall.SysProcIDMap {
		return syscall.SysProcIDMap{ContainerID: int(id), HostID: int(id), Size: 1}
	}
	sys.Cloneflags |= unix.CLONE_NEWUSER
	sys.UidMappings, sys.GidMappings = []syscall.SysProcIDMap{same(user.UID)}, []syscall.SysProcIDMap{same(uint32(os.Getegid()))}
	sys.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER} // overlayfs acts with those of whoever mounts it
	if sys.Credential != nil {
		sys.GidMappings, sys.GidMappingsEnableSetgroups = nil, true
		for _, group := range slices.Compact(slices.Sorted(slices.Values(append([]uint32{user.GID}, user.Groups...)))) {
			sys.GidMappings = append(sys.GidMappings, same(group))
		}
	}
}

func (b *Bundle) isCrun() bool { return filepath.Base(b.Runtime) == "crun" }

// Start mounts the container's root, and turns this process into the runtime. It returns only if that fails.
func (b *Bundle) Start() error {
	runtime.LockOSThread() // capabilities are a thread's
	if err := b.mount(); err != nil {
		return err
	}
	spec, err := b.spec()
	if err != nil {
		return err
	}
	config, err := json.Marshal(spec)
	if err = cmp.Or(err, os.WriteFile("config.json", config, 0o600), unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)); err != nil {
		return err
	}
	noCgroups := "--rootless=true"
	if b.isCrun() {
		noCgroups = "--cgroup-manager=disabled"
	}
	argv := []string{
		b.Runtime, noCgroups, "--root", b.Folder + "/bundle/state",
		"run", "--detach", "--no-new-keyring", "--preserve-fds", strconv.Itoa(b.Descriptors), "covey-" + strconv.Itoa(os.Getpid()),
	}
	return os.NewSyscallError("starting "+b.Runtime, syscall.Exec(b.Runtime, argv, nil))
}

// mount leaves this process in the bundle, which is in memory and goes with the container.
func (b *Bundle) mount() error {
	image, err := os.Open(b.Image)
	if err != nil {
		return err
	}
	defer image.Close()
	if err := unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return os.NewSyscallError("making a mount namespace", err)
	}
	// Where runc may make a cgroup it does, and on v2 that is outside the keeper's.
	err = unix.MountSetattr(unix.AT_FDCWD, cgroupMount, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINVAL) { // none is mounted
		return os.NewSyscallError("making cgroups read-only", err)
	}
	if err := os.Chdir(b.Folder); err != nil {
		return err
	}
	// Without volatile, the end of each container would sync the whole disk.
	layers := fmt.Sprintf("lowerdir=/proc/self/fd/%d,upperdir=changes,workdir=work,userxattr,volatile", image.Fd())
	return cmp.Or(
		os.Mkdir("changes", 0o755), os.Mkdir("work", 0o700), os.Mkdir("bundle", 0o700),
		os.NewSyscallError("mounting tmpfs", unix.Mount("tmpfs", "bundle", "tmpfs", 0, "mode=700")), os.Mkdir("bundle/root", 0o700),
		os.NewSyscallError("mounting overlayfs", unix.Mount("overlay", "bundle/root", "overlay", unix.MS_NOSUID|unix.MS_NODEV, layers)),
		os.Chdir("bundle"))
}
