package model

import (
	"cmp"
	"time"
)

// Settings are what `covey apply` changes.
type Settings struct {
	Lease       time.Duration
	Grace       time.Duration
	MaxRequeues uint32
	LogLimit    Bytes
	// ProcessLimit bounds a task's processes and threads, for each CPU that it books.
	ProcessLimit int64
	Retention    Retention
	// Policy is nil until one is set; Scheduling reads it.
	Policy *Policy
	// ForClients is settings that only they read.
	ForClients []byte
}

// Scheduling returns the policy in force.
func (s *Settings) Scheduling() *Policy {
	if s.Policy == nil {
		return DefaultPolicy()
	}
	return s.Policy
}

// Retention bounds what is kept of finished work.
type Retention struct {
	History time.Duration
	Jobs    int
	Tasks   int
	Logs    time.Duration
	// Inputs is how long those of a failed job wait for a retry, and Fetched how long results stay once they are. Zero is a day.
	Inputs, Fetched time.Duration
	// Unfetched, unless zero, is how long other results stay.
	Unfetched time.Duration
}

// ForInputs returns Inputs or its default.
func (r *Retention) ForInputs() time.Duration { return cmp.Or(r.Inputs, day) }

// ForFetched returns Fetched or its default.
func (r *Retention) ForFetched() time.Duration { return cmp.Or(r.Fetched, day) }

// DefaultSettings are those of a new cluster.
func DefaultSettings() Settings {
	return Settings{
		Lease: time.Minute, Grace: 10 * time.Second, MaxRequeues: 5, LogLimit: 4 * GiB, ProcessLimit: 4096,
		Retention: Retention{History: 30 * day, Jobs: 100_000, Tasks: 1_000_000, Logs: 30 * day},
	}
}

// Secrets are the keys of a cluster.
type Secrets struct {
	// Authority and AuthorityKey are in DER form.
	Authority, AuthorityKey []byte
	Gossip                  []byte
	// Containers signs the tokens of containers.
	Containers []byte
}

// Generation is one unbroken line of a cluster's log. Restoring or recovering starts a new one.
type Generation struct {
	Number uint64
	// Jobs and containers with lower ids are from earlier generations.
	FirstJob       JobID
	FirstContainer ContainerID
}

// Cluster is the part of the ledger that exists once. Its slices are never changed in place.
type Cluster struct {
	Generation Generation
	MultiUser  bool
	Secrets    Secrets
	Settings   Settings
	// LongestLease is the longest that any keeper may still hold, which is more
	// than Settings.Lease for a while after that was lowered.
	LongestLease time.Duration
	// Voters follows Raft's configuration, for the nodes that hold no log.
	Voters []NodeID
}

// Credential is a token or an invitation. Only the digest of its secret is kept.
type Credential struct {
	Secret     Digest
	Invitation bool
	// Uses counts the joins left to an invitation.
	Uses    int
	User    User
	Admin   bool
	Note    string
	Created Time
	Expires Time
}
