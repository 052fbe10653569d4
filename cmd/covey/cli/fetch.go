package cli

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

func fetchCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "fetch ID[.TASKS]", Short: "Bring back the files that a job wrote in its scratch folder", GroupID: JobGroup, Args: Arguments(1, 1),
		Long: "Bring back the files that a job's finished tasks wrote in their scratch folders, an array's in a folder for each task.\n" +
			"They stay on their nodes until a day after all have been fetched (the setting retention.fetched).",
		Example: "  covey fetch 42 --to results",
	}
	var options client.FetchOptions
	command.Flags().StringVar(&options.To, "to", ".", "the `folder` to put them in")
	command.Flags().BoolVar(&options.Overwrite, "overwrite", false, "replace files of the same names")
	discard := command.Flags().Bool("discard", false, "remove them from the nodes without fetching them")
	command.RunE = connected(func(command *cobra.Command, c *client.Client, args []string) error {
		target, err := parseTarget(args[0])
		switch err = cmp.Or(err, checkNoneEmpty(command.Flags())); {
		case err != nil:
			return err
		case *discard && (target.Tasks != "" || options.Overwrite || command.Flags().Changed("to")):
			return Usagef("--discard fetches nothing, and is for a whole job")
		case *discard:
			return c.Discard(command.Context(), target.Job)
		}
		fetched, err := fetch(command.Context(), c, target, options)
		if fetched != nil {
			err = cmp.Or(Report(command, fetched, silently), err)
		}
		return err
	})
	return Reports(command)
}

// fetch says how it went, and fails unless it has brought all that there is.
func fetch(ctx context.Context, c *client.Client, target api.Target, options client.FetchOptions) (*client.Fetched, error) {
	ctx, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM) // so that no half file is left
	defer release()
	fetched, err := c.Fetch(ctx, target, options)
	if statusLine.set(""); err != nil {
		return nil, err
	}
	if fetched.Files > 0 {
		Sayf("fetched %s (%s) into %s", Count(fetched.Files, "file"), fetched.Bytes, options.To)
	} else if len(fetched.Kept)+len(fetched.Missing) == 0 {
		return &fetched, explainNoFiles(ctx, c, target)
	}
	if !fetched.Ended && target.Tasks == "" {
		Sayf("job %d has not ended; these are the files of the tasks that have", target.Job)
	}
	for _, missing := range fetched.Missing {
		Sayf("missing: %s", missing)
		err = exitCode(1)
	}
	if len(fetched.Kept) > 0 {
		const named = 5
		err = model.Errorf(model.Conflict, "%s not fetched, since %s has others of the same names (%s); choose another folder with --to, or replace files with --overwrite",
			Count(len(fetched.Kept), "file"), options.To, strings.Join(fetched.Kept[:min(len(fetched.Kept), named)], ", "))
	}
	return &fetched, err
}

// rescueFiles fetches those of a temporary cluster into a new folder, where none is in the way.
func rescueFiles(ctx context.Context, c *client.Client, id model.JobID) error {
	folder, err := os.MkdirTemp(".", "covey-results-")
	if err == nil {
		_, err = fetch(ctx, c, api.Target{Job: id}, client.FetchOptions{To: folder})
	}
	return model.In("the job's files", err)
}

func explainNoFiles(ctx context.Context, c *client.Client, target api.Target) error {
	job, err := c.Job(ctx, target.Job)
	switch {
	case err != nil:
		return err
	case job.Workdir != "":
		return model.Errorf(model.Conflict, "job %d has no scratch folder: what it wrote is in %s, where it ran", job.ID, job.Workdir)
	case !job.State.Ended():
		return model.Errorf(model.Conflict, "job %d is %s, and no finished task has left files yet; `covey wait %[1]d` waits for it", job.ID, job.State)
	}
	Sayf("there are no files to fetch; the tasks wrote none, and inputs that they did not change do not come back")
	return nil
}

func describeFiles(job *api.Job) string {
	switch files := job.Files; {
	case files == nil:
		return ""
	case files.KeptUntil.IsZero():
		return "kept until they are fetched"
	case files.Fetched.IsZero():
		return "kept until " + formatTime(files.KeptUntil)
	case files.Fetched.Equal(files.KeptUntil):
		return "discarded " + formatTime(files.Fetched)
	default:
		return "fetched, and kept until " + formatTime(files.KeptUntil)
	}
}
