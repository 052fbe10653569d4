package cli

import (
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
)

func backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Copy the cluster's state to a file", GroupID: ClusterGroup, Args: Arguments(1, 1),
		Long: "Copy the cluster's state to a file, or with - to standard output.\nThe copy holds the cluster's keys, so keep it secret. It does not hold the output of tasks.",
		RunE: connected(func(command *cobra.Command, c *client.Client, args []string) error {
			switch {
			case args[0] == "-" && IsTerminal(os.Stdout):
				return Usagef("a backup is not for the screen; name a file, or redirect the output")
			case args[0] == "-":
				return c.Backup(command.Context(), os.Stdout)
			case !mayReplace(args[0]):
				return Usagef("%s exists and is not a backup; choose another name", args[0])
			}
			// An older backup stays until the new one is whole.
			file, err := renameio.NewPendingFile(args[0], renameio.WithTempDir(filepath.Dir(args[0])), renameio.WithStaticPermissions(0o600))
			if err != nil {
				return fmt.Errorf("%s cannot be written: %w", args[0], err)
			}
			defer file.Cleanup() //nolint:errcheck // has nothing to do after a success
			if err := c.Backup(command.Context(), file); err != nil {
				return err
			}
			return file.CloseAtomicallyReplace()
		}),
	}
}

// mayReplace reports whether path is absent, empty or an older backup.
func mayReplace(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return err != nil || info.Mode().IsRegular()
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	packed, err := gzip.NewReader(file)
	return err == nil && packed.Comment == api.BackupComment
}
