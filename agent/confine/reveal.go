package confine

import (
	"errors"
	"os"
	"path/filepath"
)

// Reveal lets any user look into a group's cgroups, whatever the keeper's umask. runc does not start without that.
func Reveal(group Group) (err error) {
	if made, ok := group.(interface{ reveal() error }); ok {
		err = made.reveal()
	}
	return err
}

func (g *cgroup) reveal() (err error) {
	for _, dir := range g.dirs {
		err = errors.Join(err, os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755))
	}
	return err
}
