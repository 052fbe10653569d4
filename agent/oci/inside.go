package oci

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/covey-sched/covey/agent/account"
)

// BecomeUser starts this program again as user, in place of this process, which should then exit. Without
// root's help a user namespace has just one uid, and runc has that be 0, so it takes another to map it back.
func (b *Bundle) BecomeUser(user *account.Account) error {
	line, err := os.ReadFile("/proc/self/cmdline") // unlike os.Args, it has the loader
	if err != nil {
		return err
	}
	argv := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	attributes := &syscall.ProcAttr{Sys: &syscall.SysProcAttr{
		Setsid: true, Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_PARENT,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: int(user.UID), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{ContainerID: int(user.GID), Size: 1}},
	}}
	for fd := range 3 + b.Descriptors {
		attributes.Files = append(attributes.Files, uintptr(fd))
	}
	_, err = syscall.ForkExec(argv[0], argv, attributes)
	return os.NewSyscallError("making a user namespace", err)
}

// Furnish runs inside, and adds what programs expect of their user: a name, a group, a home and /tmp.
// It does what it can, since an odd image may still run without them.
func Furnish(user *account.Account) {
	_ = errors.Join(os.MkdirAll("/etc", 0o755), os.MkdirAll("/tmp", 0o777), os.MkdirAll(user.Home, 0o700))
	var root, etc syscall.Stat_t
	if syscall.Stat("/", &root) != nil || syscall.Stat("/etc", &etc) != nil || root.Dev != etc.Dev {
		return // it is the node's own
	}
	prepend("/etc/passwd", fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", user.Name, user.UID, user.GID, user.Home), "")
	prepend("/etc/group", fmt.Sprintf("%s:x:%d:\n", user.Name, user.GID), fmt.Sprintf(":%d:", user.GID))
}

// prepend puts line first, where it hides any of the same name or number, unless the file has enough.
func prepend(path, line, enough string) {
	old, _ := os.ReadFile(path)
	if enough != "" && strings.Contains(string(old), enough) {
		return
	}
	// Nothing is written through a link, or to a file of the node that is mounted here.
	if err := os.Remove(path); err == nil || errors.Is(err, os.ErrNotExist) {
		_ = os.WriteFile(path, append([]byte(line), old...), 0o644)
	}
}
