package keeper

import (
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/confine"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

const (
	clearPatience = 5 * time.Second
	// maxRetired is ample: forgetting an incarnation only means waiting for its lease.
	maxRetired = 16
)

// record is what one incarnation leaves for the next.
type record struct {
	Format int
	Keeper model.Incarnation
	// Instance is the data folder and boot in which Place has a meaning.
	Instance string
	Place    confine.Place
	Retired  []wire.Retired
	// Clean means that it ended in order, and Exits has all that it had not seen committed.
	Clean bool
	Exits []model.Exit
}

func recordPath(dataDir string) string { return filepath.Join(dataDir, "keeper.state") }

// Instance identifies a data folder in this boot of this machine. A copy of the folder has another.
func Instance(dataDir string) (string, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	var folder unix.Stat_t
	err = errors.Join(err, unix.Stat(dataDir, &folder))
	return fmt.Sprint(strings.TrimSpace(string(boot)), "/", folder.Dev, "/", folder.Ino), err
}

func readRecord(dataDir string) (r record, err error) {
	data, err := os.ReadFile(recordPath(dataDir))
	if err == nil {
		err = model.Decode(data, &r)
	}
	return r, err
}

// RootOf opens the containers of a data folder's keeper, for when that is silent.
func RootOf(dataDir string) (confine.Root, error) {
	r, err := readRecord(dataDir)
	if instance, _ := Instance(dataDir); err != nil || r.Instance != instance {
		return nil, errors.Join(errors.New("the keeper has left no record of where its containers are"), err)
	}
	return confine.Open(r.Place), nil
}

// succeed ends what the last incarnation left, and becomes the next.
func (k *keeper) succeed(memory model.Bytes) error {
	instance, err := Instance(k.dir)
	if err != nil {
		return err
	}
	k.record = record{Format: model.Format, Keeper: model.Incarnation(rand.Uint64() | 1), Instance: instance}
	if old, err := readRecord(k.dir); err == nil {
		if err := model.CheckFormat(recordPath(k.dir), old.Format); err != nil {
			return err
		}
		k.inherit(old)
	}
	leftovers, _ := os.ReadDir(workDir(k.dir))
	for _, leftover := range leftovers {
		RemoveTree(filepath.Join(workDir(k.dir), leftover.Name()))
	}
	tag := crc32.ChecksumIEEE(fmt.Append(nil, instance, k.record.Keeper))
	if k.record.Place, err = confine.Prepare(tag); err != nil {
		slog.Info("no cgroups can be made, so the keeper watches processes itself", "reason", err)
	}
	k.root = confine.Open(k.record.Place)
	return k.root.LimitMemory(memory)
}

func (k *keeper) inherit(old record) {
	k.record.Retired, k.record.Exits = old.Retired[max(0, len(old.Retired)-maxRetired):], old.Exits
	for _, exit := range old.Exits {
		k.exits[exit.Container] = exit
	}
	// After a crash in another boot or folder, this folder may be a copy and the old keeper alive.
	if !old.Clean && old.Instance != k.record.Instance {
		return
	}
	if !old.Clean {
		if err := confine.Clear(confine.Open(old.Place), clearPatience); err != nil {
			slog.Error("ending the last keeper's containers", "error", err)
			return
		}
	}
	k.record.Retired = append(k.record.Retired, wire.Retired{Keeper: old.Keeper, Clean: old.Clean})
}

func (k *keeper) writeRecord() error {
	err := renameio.WriteFile(recordPath(k.dir), model.Encode(&k.record), 0o600, renameio.WithTempDir(k.dir))
	k.recorded = err == nil
	return err
}

// retire hands the exits that were not committed to the next incarnation.
func (k *keeper) retire() error {
	k.record.Clean, k.record.Exits = true, slices.Collect(maps.Values(k.exits))
	return errors.Join(confine.Clear(k.root, clearPatience), k.writeRecord())
}
