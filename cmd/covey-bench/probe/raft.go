package main

import (
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// startBareRaft starts three voters with files in the current folder, tuned as covey's are, and returns what times one commit.
func startBareRaft() func() time.Duration {
	var voters []*raft.Raft
	var servers []raft.Server
	for i := range 3 {
		config := raft.DefaultConfig()
		config.LocalID, config.LogOutput = raft.ServerID(fmt.Sprint(i)), io.Discard
		config.CommitTimeout, config.NoLegacyTelemetry, config.BatchApplyCh = 200*time.Millisecond, true, true
		store := must(raftboltdb.New(raftboltdb.Options{Path: fmt.Sprint("raft-", i), BoltOptions: &bbolt.Options{NoFreelistSync: true}}))
		transport := must(raft.NewTCPTransport("127.0.0.1:0", nil, 3, time.Second, io.Discard))
		voters = append(voters, must(raft.NewRaft(config, idleMachine{}, must(raft.NewLogCache(512, store)), store, raft.NewDiscardSnapshotStore(), transport)))
		servers = append(servers, raft.Server{ID: config.LocalID, Address: transport.LocalAddr()})
	}
	leader := voters[0] // the others do not campaign before they have heard from it
	check(leader.BootstrapCluster(raft.Configuration{Servers: servers}).Error())
	<-leader.LeaderCh()
	return func() time.Duration {
		began := time.Now()
		check(leader.Apply(make([]byte, 100), 0).Error())
		return time.Since(began)
	}
}

// idleMachine is never asked for a snapshot in so short a run.
type idleMachine struct{ raft.FSM }

func (idleMachine) Apply(*raft.Log) any { return nil }
