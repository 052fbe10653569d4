package gang

// Host is a node of the parallel job that this process is part of.
type Host struct {
	Name  string
	Slots int
}

// Copies are processes on one node, whose COVEY_RANK counts from First.
type Copies struct {
	Node         string
	First, Count int
}

// Launch is a command to run on nodes of that job.
type Launch struct {
	// Environment is added to the caller's own, unless Isolated leaves only covey's variables of that. Dir is the caller's unless given.
	Command, Environment []string
	Isolated             bool
	Dir                  string
	Copies               []Copies
	// Input gives each copy the standard input.
	Input bool
}

// Ended is how one copy did. Code is 128 more than the number of a signal, and Failure says why it never started.
type Ended struct {
	Rank, Code int
	Node       string
	Failure    error
}
