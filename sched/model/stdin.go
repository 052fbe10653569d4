package model

// Stdin says what a job's submitter gives its task as standard input.
type Stdin uint8

// The kinds of standard input.
const (
	NoStdin Stdin = iota
	// StdinOpen had nothing to read at the submission, and may never have.
	StdinOpen
	// StdinData is known not to be empty.
	StdinData
	StdinTerminal
)
