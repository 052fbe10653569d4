package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
)

func inviteCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "invite", Short: "Print a token with which a machine can join", GroupID: ClusterGroup, Args: Arguments(0, 0),
		Long: "Print a token with which a machine can join.\nAny node may come to lead, so inviting a machine trusts it with the cluster.",
	}
	var wish api.TokenRequest
	command.Flags().IntVar(&wish.Uses, "uses", 1, "the `number` of machines that may join with it")
	command.Flags().StringVar(&wish.Expires, "expires", "1h", "the `time` for which it is good")
	command.RunE = connected(func(command *cobra.Command, c *client.Client, _ []string) error {
		if wish.Uses < 1 {
			return Usagef("--uses must be at least 1")
		}
		invitation, err := c.Invite(command.Context(), wish)
		if err != nil {
			return err
		}
		return Report(command, invitation, func(row func(...any)) { row(invitation.Token) })
	})
	return Reports(command)
}

func tokenCommand() *cobra.Command {
	command := &cobra.Command{Use: "token", Short: "Manage tokens for remote users", GroupID: ClusterGroup}
	needsSubcommand(command)
	command.AddCommand(createTokenCommand(), listTokensCommand(), &cobra.Command{
		Use: "revoke (ID | TOKEN)", Short: "End a token or an invitation", Args: Arguments(1, 1),
		RunE: connected(func(command *cobra.Command, c *client.Client, args []string) error {
			return c.RevokeToken(command.Context(), args[0])
		}),
	})
	return command
}

func createTokenCommand() *cobra.Command {
	command := &cobra.Command{Use: "create", Short: "Print a token for COVEY_TOKEN", Args: Arguments(0, 0)}
	var wish api.TokenRequest
	command.Flags().StringVar(&wish.User, "user", "", "the `user` it acts as (default: you)")
	command.Flags().BoolVar(&wish.Admin, "admin", false, "give it an admin's rights")
	command.Flags().StringVar(&wish.Expires, "expires", "90d", "the `time` for which it is good")
	command.Flags().StringVar(&wish.Note, "note", "", "`text` that says what it is for")
	command.RunE = connected(func(command *cobra.Command, c *client.Client, _ []string) error {
		token, err := c.CreateToken(command.Context(), wish)
		if err != nil {
			return err
		}
		Sayf("token %s acts as %s until %s, and is shown only now", token.ID, token.User, formatTime(token.Expires))
		return Report(command, token, func(row func(...any)) { row(token.Token) })
	})
	return Reports(command)
}

func listTokensCommand() *cobra.Command {
	return Reports(&cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the tokens and invitations that still work", Args: Arguments(0, 0),
		RunE: connected(func(command *cobra.Command, c *client.Client, _ []string) error {
			tokens, err := c.Tokens(command.Context())
			if err != nil {
				return err
			}
			return Report(command, tokens, func(row func(...any)) {
				row("ID", "KIND", "USER", "EXPIRES", "NOTE")
				for _, token := range tokens {
					kind, note := "user", token.Note
					if token.Invitation {
						kind, note = "invitation", fmt.Sprint(Count(token.Uses, "use"), " left")
					} else if token.Admin {
						kind = "admin"
					}
					row(token.ID, kind, token.User, formatTime(token.Expires), note)
				}
			})
		}),
	})
}
