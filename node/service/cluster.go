package service

import (
	"compress/gzip"
	"errors"
	"io"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/leader"
	"github.com/covey-sched/covey/sched/ledger"
)

// Settings returns the cluster's.
func Settings(c *Call, _ None) (api.Settings, error) {
	return read(c, func(l *ledger.Ledger, _ Caller) (api.Settings, error) { return api.SettingsOf(l.Cluster.Settings), nil })
}

// Apply changes settings, all or none.
func Apply(c *Call, change api.Settings) (api.Settings, error) {
	_, err := once(c, "apply", func(t leader.Turn, caller Caller) (uint64, error) {
		if err := caller.mustBeAdmin("change settings"); err != nil {
			return 0, err
		}
		settings, err := change.ApplyTo(t.Ledger().Cluster.Settings)
		if err != nil {
			return 0, err
		}
		return 0, t.Configure(settings)
	})
	if err != nil {
		return api.Settings{}, err
	}
	return Settings(c, None{})
}

// Stream is an answer that is not JSON, and too large to hold.
type Stream func(io.Writer) error

// Backup returns the whole ledger, secrets included, as a gzipped snapshot.
func Backup(c *Call, _ None) (Stream, error) {
	return read(c, func(l *ledger.Ledger, caller Caller) (Stream, error) {
		if err := caller.mustBeAdmin("take a backup"); err != nil {
			return nil, err
		}
		snapshot := l.Snapshot()
		return func(w io.Writer) error {
			packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // fails only for a wrong level
			packed.Comment = api.BackupComment
			return errors.Join(snapshot.Write(packed), packed.Close())
		}, nil
	})
}

// ReadBackup undoes Backup, and checks the checksum at the end.
func ReadBackup(source io.Reader) (*ledger.Ledger, error) {
	packed, err := gzip.NewReader(source)
	if err != nil {
		return nil, err
	}
	l, err := ledger.Read(packed)
	if err == nil {
		_, err = io.Copy(io.Discard, packed)
	}
	return l, err
}
