package dropin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/cmd/covey/cli"
)

// LinkCommand returns `covey link`.
func LinkCommand() *cobra.Command {
	return &cobra.Command{
		Use: "link DIR", Short: "Put qsub, qstat and the other commands of Grid Engine and Torque in a folder", GroupID: cli.ClusterGroup, Args: cli.Arguments(1, 1),
		Long:    "Put these in a folder, as links to this program:\n  " + strings.Join(commands, " ") + "\nAnother program of such a name is never replaced.",
		Example: "  covey link ~/.local/bin",
		RunE:    func(_ *cobra.Command, args []string) error { return link(args[0]) },
	}
}

func link(dir string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	for _, name := range commands {
		path := filepath.Join(dir, name)
		target, err := os.Readlink(path)
		if ours := err == nil && slices.Contains([]string{"covey", filepath.Base(program)}, filepath.Base(target)); !ours && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is in the way, so no link was made; remove it, or choose another folder", path)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range commands { // by renaming, so that a command is never missing while it is linked anew
		fresh := filepath.Join(dir, fmt.Sprint(".", name, os.Getpid()))
		if err := os.Symlink(program, fresh); err != nil {
			return err
		}
		if err := os.Rename(fresh, filepath.Join(dir, name)); err != nil {
			return errors.Join(err, os.Remove(fresh))
		}
	}
	if !slices.Contains(filepath.SplitList(os.Getenv("PATH")), dir) {
		cli.Sayf("%s is not on your PATH yet", dir)
	}
	return nil
}
