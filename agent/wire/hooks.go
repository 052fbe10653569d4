package wire

import "time"

// Hooks are the shell commands that a node's owner has run around each container. Either may be empty.
type Hooks struct {
	Prepare, Cleanup string
	Env              []string
	Timeout          time.Duration
}
