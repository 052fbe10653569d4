package cli

import (
	"errors"
	"os"
	"reflect"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/covey-sched/covey/cmd/covey/yamlfile"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
)

func configCommand() *cobra.Command {
	return Reports(&cobra.Command{
		Use: "config", Short: "Print the cluster's settings", GroupID: ClusterGroup, Args: Arguments(0, 0),
		RunE: connected(func(command *cobra.Command, c *client.Client, _ []string) error {
			settings, err := c.Settings(command.Context())
			if err != nil {
				return err
			}
			if wantsJSON(command) {
				return Report(command, settings, silently)
			}
			encoder := yaml.NewEncoder(os.Stdout)
			encoder.SetIndent(2)
			return errors.Join(encoder.Encode(settings), encoder.Close())
		}),
	})
}

func applyCommand() *cobra.Command {
	return Reports(&cobra.Command{
		Use: "apply FILE", Short: "Change the cluster's settings", GroupID: ClusterGroup, Args: Arguments(1, 1),
		Long:    "Change the cluster's settings from a YAML file, or with - from standard input.\nKeys that are left out keep their values.",
		Example: "  echo 'lease: 30s' | covey apply -",
		RunE: connected(func(command *cobra.Command, c *client.Client, args []string) error {
			var change api.Settings
			if err := yamlfile.Read(args[0], &change); err != nil {
				return err
			}
			if reflect.ValueOf(change).IsZero() {
				return Usagef("%s holds no settings; `covey config` prints them all", args[0])
			}
			settings, err := c.Apply(command.Context(), change)
			if err != nil {
				return err
			}
			return Report(command, settings, silently)
		}),
	})
}
