package account

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Do runs do with this goroutine, and no other, acting as the user.
func (user *Account) Do(do func() error) error {
	if int(user.UID) == os.Geteuid() {
		return do()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	groups := make([]int, len(user.Groups))
	for i, group := range user.Groups {
		groups[i] = int(group)
	}
	ownGroups, err := unix.Getgroups()
	if err != nil {
		return err
	}
	ownGID := os.Getegid()
	defer func() {
		if err := errors.Join(setEffective(unix.SYS_SETRESUID, 0), setEffective(unix.SYS_SETRESGID, ownGID), unix.Setgroups(ownGroups)); err != nil {
			panic(fmt.Sprintf("a thread cannot become root again: %v", err))
		}
	}()
	if err := errors.Join(unix.Setgroups(groups), setEffective(unix.SYS_SETRESGID, int(user.GID)), setEffective(unix.SYS_SETRESUID, int(user.UID))); err != nil {
		return fmt.Errorf("acting as %s: %w", user.Name, err)
	}
	return do()
}

// setEffective makes the raw call, since the wrappers change every thread.
func setEffective(call uintptr, id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
