package host

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/node/folder"
)

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use: "down", Short: "Stop this machine's node and its containers, which run again elsewhere", Args: cli.Arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if cli.DataDir(command) == "" && os.Getenv("COVEY_ADDR") != "" {
				return cli.Usagef("`covey down` stops the node on this machine, and COVEY_ADDR names another; unset it, or give --data-dir")
			}
			dir, err := filepath.Abs(cmp.Or(cli.DataDir(command), client.FindDir()))
			if err != nil {
				return err
			}
			downErr := client.Local(dir, "").Down(command.Context())
			if _, absent := errors.AsType[*client.Unreachable](downErr); downErr != nil && !absent {
				return downErr
			}
			found, err := finishDown(dir)
			switch {
			case err != nil:
				return err
			case found || downErr == nil:
				cli.Sayf("the node and its containers have stopped")
			default:
				cli.Sayf("nothing is running in %s", dir)
			}
			return nil
		},
	}
}

// finishDown waits for the node's process to let go of the folder, and stops a keeper that is left.
func finishDown(dir string) (found bool, err error) {
	const patience = 10 * time.Second
	lock, err := folder.Lock(dir)
	for deadline := time.Now().Add(patience); errors.Is(err, folder.ErrInUse) && time.Now().Before(deadline); lock, err = folder.Lock(dir) {
		time.Sleep(5 * time.Millisecond)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case errors.Is(err, folder.ErrInUse):
		return false, errors.New("the node's process does not answer; end it (its pid is in covey.pid in " + dir + "), and run `covey down` again")
	case err != nil:
		return false, err
	}
	defer lock.Close()
	return agent.DownOrphan(dir)
}
